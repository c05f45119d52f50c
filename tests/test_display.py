"""What objects show in a notebook."""

import html
import re

import numpy as np
import pytest

import bayesmil as bm
from tests import fixtures

EVIL = "<script>alert($1$)</script>"
Y = np.arange(40) % 2
VALUES = np.random.default_rng(0).normal(size=(40, 5, 3)) + [2, 0, 0] * Y[:, None, None]
KNOWN = {f"age{EVIL}": np.r_[np.nan, 41:80], "site": [EVIL, "b", "c", "d"] * 10}
X = bm.Bags(
    VALUES, ids=[f"{EVIL}{k}" for k in range(40)], feature_names=[EVIL, "b", "c"], covariates=KNOWN
)


def text(shown):
    """Users' text is there, and is no markup."""
    page = shown._repr_html_()
    assert "<script" not in page
    return html.unescape(re.sub(r"<[^>]+>", "|", page))


def test_bags_show_what_is_known_of_them():
    shown = text(bm.Bags(X, groups=np.arange(40) // 4))
    for part in (
        "40 bags",
        "200 in all; 5 to 5",
        f"3: '{EVIL}'",
        "10: 0, 1",
        "41 to 79; missing in 1",
    ):
        assert part in shown
    assert "No bags" in text(X[:0])


def test_a_model_shows_its_verdict_and_its_leading_effects():
    model = bm.MIRVM(inference="laplace", draws=100, random_state=0)
    assert "sk-" in model._repr_html_()
    shown, first = text(model.fit(X, Y)), model.feature_relevance().iloc[0]
    assert model._repr_mimebundle_()["text/html"] == model._repr_html_()
    assert str(diagnosis := model.diagnose()).splitlines()[0] in shown
    assert (
        f"|{EVIL}||{first.effect:.3g}||{first.effect_lower:.3g} to {first.effect_upper:.3g}|"
        in shown
    )
    assert f"|site: {EVIL}|" in shown
    assert "Normal(-0.5, 0.5)" in shown
    assert all(f"|{c.name}||{c.status}||{c.message}|" in text(diagnosis) for c in diagnosis.checks)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("v1/mirvm-rbf", "leading landmarks"),
        ("v3/automil", "Members' weights"),
        ("v3/sccmil-map", "top_instances"),
        ("v3/sparse", "2 are selected"),
        ("v3/classes", "|other||"),
        ("v3/multitask", "|z||"),
        ("v3/survival", "log hazard"),
    ],
)
def test_every_kind_of_saved_model_shows_itself(kind, words):
    assert words in text(bm.load(fixtures.FOLDER / f"{kind}.nc"))
