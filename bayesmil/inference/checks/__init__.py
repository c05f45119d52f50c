"""Judge a fit from its `idata_` alone."""

from collections.abc import Callable, Mapping

import xarray as xr
from sklearn.exceptions import ConvergenceWarning

from bayesmil.inference.checks import approximation, convergence
from bayesmil.inference.checks.borrowing import check_borrowing
from bayesmil.inference.checks.calibration import check_calibration, check_skill
from bayesmil.inference.checks.draws import is_binary
from bayesmil.inference.checks.focus import check_focus, speaker
from bayesmil.inference.checks.hazards import check_hazards
from bayesmil.inference.checks.loo import check_loo
from bayesmil.inference.checks.mixing import SCREENED, THOROUGH
from bayesmil.inference.checks.outcomes import check_coverage
from bayesmil.inference.checks.verdict import Check, Diagnosis, merged, stored_checks

__all__ = ["Diagnosis", "diagnose", "fit_warning"]

type Checker = Callable[..., Check | None]

_GIBBS, _SUBSET = approximation.check_gibbs, approximation.check_subset
_FROM_A_MODE: list[Checker] = [convergence.check_optimiser, convergence.check_draws]
_GAUSSIAN: list[Checker] = [approximation.check_selection, approximation.check_laplace]
_CHAINS: Checker = convergence.check_chains
_BY_METHOD: dict[str, list[Checker]] = {
    "laplace": [*_FROM_A_MODE, _GIBBS, *_GAUSSIAN],
    "hmc": [*_FROM_A_MODE, _CHAINS, _GIBBS, _SUBSET],
    "ensemble": [*_FROM_A_MODE, _GIBBS, approximation.check_ensemble, _SUBSET],
    "map": [convergence.check_optimiser, approximation.check_point],
    "average": [convergence.check_optimiser, approximation.check_average],
    "classes": [],
    "set kernel": [convergence.check_optimiser],
    "projection": [approximation.check_projection],
    "nuts": [_CHAINS, _GIBBS],
    "supplied": [approximation.check_left_out, _CHAINS, _GIBBS],
}
_WITHOUT_CHAINS = {"laplace", "average", "projection"}
"""Their draws are independent, or follow from a member's, which is judged by itself."""
_IN_BRIEF: dict[Checker, str] = {
    convergence.check_optimiser: "The fit did not converge. Raise max_iter or tol.",
    _CHAINS: "The chains have not mixed well enough for this fit's intervals to "
    "be trusted. diagnose() says whether to raise draws or target_accept.",
    convergence.check_network: "The chains have not mixed well enough for this fit's maps and "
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
    own = [check for _, check in _of_the_fit(idata, idata, THOROUGH)]
    if idata.attrs["inference"] in _WITHOUT_CHAINS:
        own += filter(None, [convergence.check_enough(idata, THOROUGH)])
    for name, member in (members := members or {}).items():
        own += [
            check._replace(message=f"Member {name!r}: {check.message}")
            for checker, check in _of_the_fit(member, idata, THOROUGH)
            # A member supplies only a part of the draws, so its run may be a little short.
            if check.status == "warning"
            or (check.status == "note" and checker is not convergence.check_network)
        ]
    loo, held_out = check_loo(idata)
    if is_binary(idata):
        calibration = check_calibration(idata, held_out)
    else:
        calibration = check_coverage(idata, held_out is not None)
    focus = check_focus(members.get(speaker(members), idata))
    rest = loo, calibration, check_hazards(idata), check_skill(idata), focus, check_borrowing(idata)
    return Diagnosis((*merged(own), *filter(None, rest)))


def fit_warning(
    idata: xr.DataTree, members: Mapping[str, xr.DataTree] | None = None
) -> UserWarning | None:
    """The one line that `fit` must say, if its intervals should not be trusted."""
    for name, tree in [*(members or {}).items(), ("", idata)]:
        for checker, check in _of_the_fit(tree, idata, SCREENED):
            if check.status == "warning":
                kind = ConvergenceWarning if check.name == "convergence" else UserWarning
                return kind(
                    f"Member {name!r}: " * bool(name) + _IN_BRIEF.get(checker, check.message)
                )
    return None


def _of_the_fit(idata: xr.DataTree, whole: xr.DataTree, most: int) -> list[tuple[Checker, Check]]:
    """`whole` is the fit of which this may be a member. Chains are judged on `most` quantities."""
    found = []
    for checker in _BY_METHOD[idata.attrs["inference"]]:
        if checker is not _CHAINS:
            found.append((checker, checker(idata)))
            continue
        if idata.attrs["inference"] == "hmc" and "judge_on" in idata.attrs:
            checker = convergence.check_network
        elif whole.attrs["inference"] == "average":
            checker = convergence.check_member
        found.append((checker, checker(idata, most)))
    return [(checker, check) for checker, check in found if check is not None]
