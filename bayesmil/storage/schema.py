"""Formats 2 and 3: every kind of thing that a model file can hold, and its variables and dims.

The keys here are the format, and never change. What they stand for in Python is beside them, and
may. A later release can add a kind, a part or an optional variable under the same version: a reader
refuses a name that it does not know, so it never predicts without something that the model needs.

The dims "feature" and "column" are the user's features and those that the predictor reads. "task?"
is there only for a model with tasks.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple


class Variable(NamedTuple):
    """`attribute` may be ``"name.key"``, an entry of a dict. `values` lists NumPy's dtype kinds."""

    attribute: str
    dims: str = ""
    optional: bool = False
    values: str = "f"
    coded: tuple[Callable[[Any], Any], Callable[[Any], Any]] = (lambda v: v, lambda v: v)
    """To what is stored, and back."""

    def dims_of(self, ndim: int) -> tuple[str, ...]:
        """The dims of an array with this many."""
        dims = self.dims.split()
        return tuple(dim.rstrip("?") for dim in dims if ndim == len(dims) or dim[-1] != "?")

    def of(self, own_dims: Iterable[str]) -> "Variable":
        """One parameter's part of a vector."""
        own = ["column" if dim == "feature" else dim for dim in own_dims]
        return self._replace(dims=" ".join([self.dims, *own]))


@dataclass(frozen=True)
class Kind:
    """One group of the file.

    Attributes
    ----------
    home : str
        The class, as "module:name". Only these are ever built.
    parts : mapping
        Each subgroup, which is also the attribute's name, and the kinds that it may be.
    optional_parts : mapping
        The same, for those that may be absent.
    vectors : mapping
        Arrays whose last axis is all parameters. Each is stored as a variable per parameter.
    """

    home: str
    variables: Mapping[str, Variable] = field(default_factory=dict)
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    vectors: Mapping[str, Variable] = field(default_factory=dict)
    optional_parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def cls(self) -> Any:
        module, name = self.home.split(":")
        return getattr(import_module(module), name)


def group_name(attribute: str) -> str:
    """That of the part which this attribute holds."""
    return "outcome" if attribute == "_likelihood" else attribute.strip("_")


def _dims_as_text(parameters: Mapping[str, Mapping[str, int]]) -> str | None:
    """Such as "log_gaps:gap=4 group_logit"."""
    each = (":".join([k, *(f"{d}={n}" for d, n in dims.items())]) for k, dims in parameters.items())
    return " ".join(each) or None


def _dims_of(text: str) -> dict[str, dict[str, int]]:
    return {
        each.split(":")[0]: {dim: int(n) for dim, n in re.findall(r":(\w+)=(\d+)", each)}
        for each in text.split()
    }


_LABELS = "biufUO"
_TUPLE = (lambda own: own or None, lambda array: tuple(array.tolist()))
_ESTIMATOR = {
    "n_features": Variable("n_features_in_", values="i"),
    "feature_names": Variable("feature_names_in_", "feature", optional=True, values="UO"),
    "fingerprints": Variable("_fingerprints", "fingerprint", optional=True, values="i"),
    "name_digests": Variable("_names", "name_digest", optional=True, values="i"),
    "encoder": Variable("_encoder", optional=True, values="U"),
    "landmarks_averaged": Variable("_averaged", optional=True, values="b"),
}
_CLASSES = {"classes": Variable("classes_", "class", values=_LABELS)}
_CLASSIFIER = {
    **_CLASSES,
    **_ESTIMATOR,
    "positive": Variable("_positive", values="i"),
    "class_names": Variable("class_names_", "class", optional=True, values=_LABELS),
    "threshold": Variable("threshold_", optional=True),
    "labelled": Variable("_labelled", "labelled_fingerprint", optional=True, values="i"),
}
_ONE_MODEL = {
    "n_iter": Variable("n_iter_", values="i"),
    "left_out": Variable("_left_out", "bag", optional=True),
}
_LINEAR = {
    "coef": Variable("coef_", "task? column"),
    "coef_sd": Variable("_coef_sd", "task? column"),
    "intercept": Variable("intercept_", "task?"),
    "bag_size_coef": Variable("bag_size_coef_", "task?"),
    "precision": Variable("precision_", "column"),
    "support": Variable("support_", "task? column", values="b"),
}
_SPARSE = {
    "tasks": Variable("tasks_", "task", optional=True, values=_LABELS),
    "order": Variable("_path.order", "step", values="i"),
    "scores": Variable("_path.scores", "size statistic"),
    "frequency": Variable("_path.frequency", "column"),
    "stand_ins": Variable("_path.stand_ins", "selected column"),
}
_MACHINE = {
    **_ONE_MODEL,
    **_LINEAR,
    "borrowing": Variable("borrowing_", "task?", optional=True),
    "log_evidence": Variable("log_evidence_", optional=True),
    "landmarks": Variable("landmarks_", "column feature", optional=True),
    "length_scale": Variable("length_scale_", optional=True, values="if"),
    "landmark_bag": Variable("_origins.bag", "column", optional=True, values=_LABELS),
    "landmark_task": Variable("_origins.bag_task", "column", optional=True, values=_LABELS),
    "landmark_instance": Variable("_origins.instance", "column", optional=True, values="i"),
}
_MIRVM = _CLASSIFIER | _MACHINE
_OUTCOME = {
    **_ESTIMATOR,
    **_MACHINE,
    "pooling": Variable("pooling_", values="U"),
    "reference": Variable("_reference", "sample"),
}
_TASKS = {
    "tasks": Variable("tasks_", "task", values=_LABELS),
    "pooling": Variable("pooling_"),
}
_SCCMIL = {
    **_CLASSIFIER,
    **_ONE_MODEL,
    "subcategory_coef": Variable("subcategory_coef_", "subcategory feature"),
    "subcategory_intercept": Variable("subcategory_intercept_", "subcategory"),
    "subcategory_weights": Variable("subcategory_weights_", "subcategory"),
    "intercept": Variable("intercept_"),
    "r": Variable("r_"),
}
_AVERAGE = {
    "weights": Variable("weights", "member"),
    "sharpening": Variable("sharpening"),
    "instance_weights": Variable("instance_weights", "member", optional=True),
    "n_draws": Variable("draws", optional=True, values="i"),
    "n_chains": Variable("chains", optional=True, values="i"),
}
_POSTERIOR = {"_posterior": ("draws", "linearised", "mixture")}
_FUNCTION = {"function": ("function",), "tasks": ("tasks",)}
_DRAWS = {"draws": Variable("theta", "chain draw task")}


def _scaling(dim: str) -> Kind:
    variables = {name: Variable(name, f"task {dim}") for name in ("center", "gain")}
    smoothing = Variable("smoothing", optional=True, coded=(lambda v: v or None, float))
    return Kind(
        "bayesmil.data.scaling:Scaling",
        variables | {"log_size": Variable("log_size", "task"), "smoothing": smoothing},
        optional_parts={"coding": ("coding",)},
    )


def _likelihood(home: str, **variables: Variable) -> Kind:
    return Kind(f"bayesmil.outcomes.kinds.{home}", variables | {"typical": Variable("typical")})


_SUMMARIES = {"_novelty": ("novelty",), "_seen": ("seen",), "_ranges": ("ranges",)}
_classifier = partial(Kind, optional_parts={"_calibration": ("calibration",), **_SUMMARIES})

ESTIMATORS = {
    "MIRVM": _classifier("bayesmil.estimators.mirvm:MIRVM", _MIRVM, _POSTERIOR),
    "MultiTaskMIRVM": _classifier(
        "bayesmil.estimators.multitask:MultiTaskMIRVM", _MIRVM | _TASKS, _POSTERIOR
    ),
    "SparseMIRVM": _classifier(
        "bayesmil.estimators.sparse:SparseMIRVM", _CLASSIFIER | _LINEAR | _SPARSE, _POSTERIOR
    ),
    "SCCMIL": _classifier("bayesmil.estimators.sccmil:SCCMIL", _SCCMIL, _POSTERIOR),
    "AutoMIL": _classifier(
        "bayesmil.estimators.automil:AutoMIL", _CLASSIFIER, {"_posterior": ("average",)}
    ),
    "SetKernelMIL": _classifier(
        "bayesmil.estimators.whole_bags:SetKernelMIL",
        _CLASSIFIER | {"left_out": _ONE_MODEL["left_out"]},
        _POSTERIOR,
    ),
    "MultiClassMIL": Kind(
        "bayesmil.estimators.multiclass:MultiClassMIL",
        _CLASSES | _ESTIMATOR,
        optional_parts={"_link": ("link",), **_SUMMARIES},
    ),
    "MILRegressor": Kind(
        "bayesmil.estimators.regressor:MILRegressor",
        _OUTCOME,
        {**_POSTERIOR, "_likelihood": ("normal", "beta_binomial", "negative_binomial")},
        optional_parts=_SUMMARIES,
    ),
    "MILSurvival": Kind(
        "bayesmil.estimators.survival:MILSurvival",
        _OUTCOME | {"horizon": Variable("_horizon", optional=True)},
        {**_POSTERIOR, "_likelihood": ("weibull",)},
        optional_parts=_SUMMARIES,
    ),
    "MILOrdinal": Kind(
        "bayesmil.estimators.ordinal:MILOrdinal",
        _OUTCOME | _CLASSES,
        {**_POSTERIOR, "_likelihood": ("cumulative",)},
        optional_parts=_SUMMARIES,
    ),
    "PatchExtractor": Kind(
        "bayesmil.images.extractor:PatchExtractor",
        {"dictionary": Variable("dictionary_", "word descriptor", optional=True)},
    ),
    "Pipeline": Kind("sklearn.pipeline:Pipeline"),
}
"""These have settings too. A model of bags has `idata_`; some, and a pipeline, have members."""

_POOLINGS = {
    "noisy_or": "noisy_or:NoisyOr",
    "generalised_mean": "generalised_mean:GeneralisedMean",
    "mean": "mean:Mean",
    "mean_probability": "mean:MeanProbability",
    "log_sum_exp": "log_sum_exp:LogSumExp",
    "soft_maximum": "log_sum_exp:SoftMaximum",
}
PARTS = {
    "draws": Kind("bayesmil.inference.posteriors.draws:Draws", {}, _FUNCTION, _DRAWS),
    "linearised": Kind(
        "bayesmil.storage.legacy.posteriors:Linearised",
        {},
        _FUNCTION,
        _DRAWS | {"mode": Variable("mode", "task"), "factor": Variable("factor", "task rank")},
    ),
    "mixture": Kind(
        "bayesmil.storage.legacy.posteriors:Mixture",
        {"slope": Variable("slope")},
        _FUNCTION,
        _DRAWS | {"modes": Variable("modes", "mode")},
    ),
    "average": Kind("bayesmil.inference.posteriors.average:Average", _AVERAGE),
    "calibration": Kind(
        "bayesmil.inference.posteriors.calibrated:Calibration",
        {
            "n_bags": Variable("n_bags", "task", values="i"),
            "slope": Variable("slope", "task calibration_draw"),
            "intercept": Variable("intercept", "task calibration_draw"),
            "coef": Variable("coef", "task calibration_draw feature"),
        },
        {"tasks": ("tasks",)},
    ),
    "coding": Kind(
        "bayesmil.data.coding:Coding",
        {
            name: Variable(name, "term", values="U")
            for name in ("covariate", "kind", "level", "against")
        }
        | {name: Variable(name, "term", values="fi") for name in ("center", "gain", "count")}
        | {"personal": Variable("personal", "term", optional=True, values="i")},
    ),
    "novelty": Kind(
        "bayesmil.data.novelty:Novelty",
        {
            "center": Variable("center", "novelty_feature"),
            "directions": Variable("directions", "direction novelty_feature"),
            "variances": Variable("variances", "variance"),
            "usual": Variable("usual", "moment coefficient novelty_statistic"),
            "scores": Variable("scores", "novelty_bag"),
        },
    ),
    "ranges": Kind(
        "bayesmil.data.ranges:Ranges",
        {
            "sizes": Variable("sizes", "task end"),
            "levels": Variable("levels", "task mark measure"),
            "filled": Variable("filled", "task measure", values="i"),
        },
    ),
    "seen": Kind(
        "bayesmil.data.seen:Seen",
        {
            "gain": Variable("gain", "feature"),
            "tolerance": Variable("tolerance"),
            "contents": Variable("contents", "content_digest", values="i"),
        },
    ),
    "tasks": Kind(
        "bayesmil.data.tasks:Tasks",
        {
            "names": Variable("names", "task", optional=True, values=_LABELS),
            "alike": Variable("alike", optional=True, values="b"),
        },
    ),
    "function": Kind(
        "bayesmil.models.model:BagFunction",
        {"likelihood_parameter": Variable("unused", "", True, "U", (_dims_as_text, _dims_of))},
        {
            "predictor": ("linear", "rbf", "set_kernel", "subcategories"),
            "pooling": (*_POOLINGS, "focused"),
        },
    ),
    "linear": Kind("bayesmil.models.predictors.linear:Linear", parts={"scaling": ("columns",)}),
    "rbf": Kind(
        "bayesmil.models.predictors.rbf:RBF", parts={"scaling": ("columns",), "basis": ("basis",)}
    ),
    "set_kernel": Kind(
        "bayesmil.models.predictors.set_kernel:SetKernel",
        parts={"scaling": ("columns",), "basis": ("basis",)},
    ),
    "subcategories": Kind(
        "bayesmil.models.predictors.subcategories:Subcategories",
        {"count": Variable("count", values="i")},
        {"scaling": ("features",)},
    ),
    "basis": Kind(
        "bayesmil.models.predictors.rbf:Basis",
        {
            "landmarks": Variable("landmarks", "landmark feature"),
            "length": Variable("length"),
            "whitening": Variable("whitening", "landmark column"),
            "emphasis": Variable("emphasis", "feature", optional=True),
        },
        {"scaling": ("features",)},
    ),
    "columns": _scaling("column"),
    "features": _scaling("feature"),
    **{name: Kind(f"bayesmil.models.poolings.{home}") for name, home in _POOLINGS.items()},
    "focused": Kind(
        "bayesmil.models.poolings.focused:Focused",
        {"fixed": Variable("fixed", optional=True)},
        {"inner": ("noisy_or", "soft_maximum", "generalised_mean")},
    ),
    "normal": _likelihood(
        "continuous:Gaussian", center=Variable("center"), scale=Variable("scale")
    ),
    "beta_binomial": _likelihood(
        "share:BetaBinomial",
        as_share=Variable("as_share", values="b"),
        parts=Variable("parts", optional=True, values="i"),
    ),
    "negative_binomial": _likelihood("count:NegativeBinomial"),
    "weibull": Kind(
        "bayesmil.models.likelihoods.weibull:Weibull",
        {
            "reference": Variable("reference"),
            "typical": Variable("typical"),
            "knots": Variable("knots", "knot", True, coded=_TUPLE),
            "strata": Variable("strata", "stratum", True, "U", _TUPLE),
            "covariate": Variable("covariate", optional=True, values="U"),
        },
    ),
    "cumulative": _likelihood("ordinal:Cumulative", count=Variable("count", values="i")),
    "link": Kind(
        "bayesmil.inference.posteriors.classes:Link",
        {
            "mixing": Variable("mixing", "member other_member"),
            "offsets": Variable("offsets", "member"),
            "background": Variable("background", optional=True, values="i"),
        },
    ),
}
KINDS = ESTIMATORS | PARTS
