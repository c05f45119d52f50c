"""Judge a fit from its `idata_` alone."""

from collections.abc import Callable, Mapping

import xarray as xr
from sklearn.exceptions import ConvergenceWarning

from bayesmil.inference.checks import approximation, convergence
from bayesmil.inference.checks.calibration import check_calibration, check_skill
from bayesmil.inference.checks.convergence import sampling_problems
from bayesmil.inference.checks.draws import is_binary
from bayesmil.inference.checks.loo import check_loo
from bayesmil.inference.checks.outcomes import check_coverage
from bayesmil.inference.checks.verdict import Check, Diagnosis, merged, stored_checks

__all__ = ["Diagnosis", "diagnose", "fit_warning", "sampling_problems"]

type Checker = Callable[[xr.DataTree], Check | None]

_GIBBS, _SUBSET = approximation.check_gibbs, approximation.check_subset
_FROM_A_MODE: list[Checker] = [convergence.check_optimiser, convergence.check_draws]
_BY_METHOD: dict[str, list[Checker]] = {
    "laplace": [*_FROM_A_MODE, _GIBBS, approximation.check_selection, approximation.check_laplace],
    "hmc": [*_FROM_A_MODE, convergence.check_short_run, _GIBBS, _SUBSET],
    "ensemble": [*_FROM_A_MODE, _GIBBS, approximation.check_ensemble, _SUBSET],
    "map": [convergence.check_optimiser, approximation.check_point],
    "average": [convergence.check_optimiser, approximation.check_average],
    "classes": [],
    "set kernel": [convergence.check_optimiser],
    "projection": [approximation.check_projection],
    "nuts": [convergence.check_chains, _GIBBS],
    "supplied": [approximation.check_left_out, convergence.check_chains, _GIBBS],
}
_IN_PART = {convergence.check_short_run}
_IN_BRIEF: dict[Checker, str] = {
    convergence.check_optimiser: "The fit did not converge. Raise max_iter or tol.",
    convergence.check_short_run: "The sampler gave too few effective draws for this fit's "
    f"intervals to be trusted. {convergence.RUN_LONGER}",
    approximation.check_laplace: "The intervals of this Laplace fit should not be trusted: "
    f"diagnose() says why. {approximation.SAMPLE_INSTEAD}",
}
"""Without figures, so that the folds of a cross-validation give one warning and not ten."""


def diagnose(idata: xr.DataTree, members: Mapping[str, xr.DataTree] | None = None) -> Diagnosis:
    """Check convergence, the kind of posterior, PSIS-LOO and calibration; and any `members`' fits.

    The root's attributes say how the fit was made: `inference`, `n_bags`, an optimiser's
    `converged`, and optionally `generalised` and `judge_on`. The group `fit_stats` has what is
    known of each task. A tree without the training bags has its verdict in the group `diagnosis`.
    """
    if (stored := stored_checks(idata)) is not None:
        return Diagnosis(stored)
    own = [check for _, check in _of_the_fit(idata)]
    for name, member in (members or {}).items():
        own += [
            check._replace(message=f"Member {name!r}: {check.message}")
            for checker, check in _of_the_fit(member)
            # A member supplies only a part of the draws, so its run may be a little short.
            if check.status == "warning" or (check.status == "note" and checker not in _IN_PART)
        ]
    loo, held_out = check_loo(idata)
    if is_binary(idata):
        calibration = check_calibration(idata, held_out)
    else:
        calibration = check_coverage(idata, held_out is not None)
    rest = loo, calibration, check_skill(idata)
    return Diagnosis((*merged(own), *filter(None, rest)))


def fit_warning(
    idata: xr.DataTree, members: Mapping[str, xr.DataTree] | None = None
) -> UserWarning | None:
    """The one line that `fit` must say, if its intervals should not be trusted."""
    for name, tree in [*(members or {}).items(), ("", idata)]:
        for checker, check in _of_the_fit(tree):
            if check.status == "warning":
                kind = ConvergenceWarning if check.name == "convergence" else UserWarning
                return kind(
                    f"Member {name!r}: " * bool(name) + _IN_BRIEF.get(checker, check.message)
                )
    return None


def _of_the_fit(idata: xr.DataTree) -> list[tuple[Checker, Check]]:
    found = [(checker, checker(idata)) for checker in _BY_METHOD[idata.attrs["inference"]]]
    return [(checker, check) for checker, check in found if check is not None]
