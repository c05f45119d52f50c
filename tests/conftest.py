import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.quick import shorten_members, shorten_searches

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
LONGEST = [
    "test_notebooks",
    "test_docs",
    "test_estimator_checks",
    "test_cluster",
    "test_model_file",
    "test_nuts",
    "test_arviz",
    "test_installed",
]
PLUMBING = {
    *("cli", "contract", "images", "io", "storage"),
    *("test_cluster", "test_diagnostics", "test_plots", "test_report", "test_transfer"),
    *("test_covariates", "test_idle_settings", "test_input_forms", "test_triage"),
    *(
        *("test_held_out", "test_comparison", "test_display", "test_survival", "test_priors"),
        "test_weights",
        "test_new_site",
        "test_own_posterior",
        "test_baselines",
        "test_region_maps",
    ),
}
"""Folders and files whose many fits are about neither the focus nor the positive class."""
IN_FULL = {"test_demo", "test_features"}
"""Files in those folders that check what a default fit learns."""


@pytest.fixture(scope="module", autouse=True)
def searches(request):
    names = {request.path.parent.name, request.path.stem}
    with pytest.MonkeyPatch.context() as patch:
        if PLUMBING & names and not IN_FULL & names:
            shorten_searches(patch.setattr)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets, which is kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the public data sets in ../shared/data, which are not in the repository")
    return SHARED


@pytest.fixture
def brief(monkeypatch):
    """Very short runs, for a test of how the parts are joined and not of what they learn."""
    shorten_members(monkeypatch)


def pytest_collection_modifyitems(items):
    """The longest files come first, so that no worker is left with one at the end."""
    order = {name: k for k, name in enumerate(LONGEST)}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))


def pytest_collection_finish():
    """Searching the imported libraries for garbage, again and again, took a tenth of the time."""
    gc.freeze()
    gc.set_threshold(20_000)
