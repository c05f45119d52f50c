"""The demo, with its real sampler."""

import re
from base64 import b64decode

from bayesmil.cli import main


def figure(name, out):
    return float(re.search(rf"{name} +([\d.]+)", out)[1])


def test_demo(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert figure("bag AUC", out) > 0.85
    assert figure("instance AUC", out) > 0.9
    assert figure("bag AUC", out) < 0.99, "The bags are too easy for their intervals to matter."
    assert re.search(r"Most relevant features \([1-9]\d? of 64 selected", out)
    assert "Checks of the fit: No problems found." in out
    page = (tmp_path / "bayesmil-demo.html").read_text(encoding="utf-8")
    assert ">Held-out<" in page
    picture = re.search(r'id="digits".*?base64,(.*?)"', page, re.DOTALL)[1]
    assert all(text in b64decode(picture) for text in (b"<image", b"Which digits", b"Which pixels"))


def test_the_demo_takes_another_model(capsys, tmp_path):
    assert (
        main(["demo", "--kernel", "rbf", "--inference", "laplace", "-o", str(tmp_path / "a.html")])
        == 0
    )
    assert "Strongest prototypes" in capsys.readouterr().out
