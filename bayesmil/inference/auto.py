"""The default method for a `Shrinkage` prior: find the mode, then sample if that is affordable."""

from dataclasses import dataclass

import numpy as np

from bayesmil.data.training import Training
from bayesmil.inference.fit import Fit, is_affordable
from bayesmil.inference.gibbs import Gibbs
from bayesmil.inference.laplace import Laplace, evidence_path
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.short_run import CHAINS, short_run
from bayesmil.models.model import Model
from bayesmil.models.priors.shrinkage import Shrinkage


@dataclass(frozen=True)
class Auto(Laplace):
    """A prior that prunes is defined by its evidence updates, so it is never sampled here."""

    def fit(self, model: Model[Shrinkage], data: Training, rng: np.random.Generator) -> Fit:
        size = data.bags, len(data.coords["feature"]), len(data.tasks)
        if model.prior.prunes or not is_affordable(*size):
            return super().fit(model, data, rng)
        mode = self.find_mode(model, data)
        return short_run(
            model,
            data,
            Gibbs(LogLikelihood.of(model, data), mode, CHAINS, rng),
            self.draws,
            self.progress,
            n_iter=len(mode.evidence_path),
            attrs={"inference": "hmc", "converged": int(mode.converged)},
            groups={"evidence_path": evidence_path(mode, data)},
            log_evidence=mode.log_evidence,
        )
