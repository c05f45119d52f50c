import os
from pathlib import Path

import pytest
from hypothesis import settings

from bayesmil.estimators.choices import _PARTS

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets, which is kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the public data sets in ../shared/data, which are not in the repository")
    return SHARED


@pytest.fixture(scope="module")
def unsampled():
    """Let "auto" stand for "laplace", in modules that make many fits and are not about sampling."""
    with pytest.MonkeyPatch.context() as patch:
        for methods in (_PARTS["mirvm inference"], _PARTS["sccmil inference"]):
            patch.setitem(methods, "auto", methods["laplace"])
        yield


def pytest_collection_modifyitems(items):
    """Long files of few tests come first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_notebooks.py", "test_docs.py"))
