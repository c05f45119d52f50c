"""The methods that bayesmil is compared with, as scikit-learn estimators on bags."""

from benchmarks.baselines.base import Baseline
from benchmarks.baselines.boosting import MILBoost
from benchmarks.baselines.graph import MIGraph
from benchmarks.baselines.linear import MILR, MISVM, InstanceSVM, LatentSVM
from benchmarks.baselines.pooled import PooledForest, PooledLogistic, PooledSVM
from benchmarks.baselines.set_kernel import SetKernelSVM

BASELINES: dict[str, Baseline] = {
    "pooled logistic regression": PooledLogistic(),
    "pooled RBF SVM": PooledSVM(),
    "pooled random forest": PooledForest(),
    "RBF set kernel": SetKernelSVM(),
    "mi-Graph": MIGraph(),
    "MI-LR": MILR(),
    "MI-SVM": MISVM(),
    "mi-SVM": InstanceSVM(),
    "L-MIL-SVM": LatentSVM(),
    "MIL-Boost": MILBoost(),
    "MCIL-Boost": MILBoost(n_clusters=3),
}

__all__ = ["BASELINES"]
