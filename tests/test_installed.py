"""The demo runs from an installed copy, with no checkout in sight."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    (path,) = folder.glob("*.whl")
    return path


def git_url(folder):
    """Commit a copy of the working tree, so that uncommitted changes are tested too."""
    if shutil.which("git") is None:
        pytest.skip("needs git")
    shutil.copytree(ROOT / "bayesmil", folder / "bayesmil")
    for name in ["pyproject.toml", "README.md", "LICENSE", ".gitignore"]:
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", cwd=folder)
    run(*git, "add", ".", cwd=folder)
    run(*git, "commit", "--no-gpg-sign", "--message", "Copy", cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_demo_runs_outside_the_checkout(source, tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*install, "--no-index", "--target", site, source(tmp_path / "source"))
    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}

    imported = run(sys.executable, "-c", "import bayesmil; print(bayesmil.__file__)", **outside)
    assert Path(imported.strip()).is_relative_to(site)
    assert (site / "bayesmil" / "py.typed").is_file()
    if source is git_url:  # It holds what the wheel does, so the demo need not run twice.
        assert (site / "bayesmil" / "report" / "templates" / "demo.html").is_file()
        return
    output = run(site / "bin" / "bayesmil", "demo", "--inference", "laplace", **outside).lower()
    for expected in ["bag", "instance", "auc", "pixel_"]:
        assert expected in output
    assert "Calibration" in (tmp_path / "bayesmil-demo.html").read_text(encoding="utf-8")
