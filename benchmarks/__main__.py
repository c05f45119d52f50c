"""Run benchmarks and write their tables into the documentation."""

import argparse
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

from bayesmil.inference.auto import Auto
from bayesmil.inference.fit import Result
from benchmarks.data import MissingDataError
from benchmarks.harness import Context
from benchmarks.harness.tables import write_tables

HERE = Path(__file__).resolve().parent


def discover() -> list[str]:
    """Name the modules that define ``run``, without importing what they need."""
    return sorted(
        path.stem
        for path in HERE.glob("[!_]*.py")
        if re.search(r"^def run\(", path.read_text(encoding="utf-8"), re.MULTILINE)
    )


def cut_runs_short() -> None:
    """For a quick run, whose many default fits need not mix, nor search far."""
    usual = Auto.fit

    def fit(method: Auto, *given: Any) -> Result:
        brief: dict[str, Any] = {"draws": min(method.draws, 25), "tune": min(method.tune, 40)}
        return usual(replace(method, sample_kwargs={"max_length": 1}, **brief), *given)

    mock.patch.object(Auto, "fit", fit).start()
    mock.patch("bayesmil.estimators.direction._JUDGES", ()).start()
    mock.patch("bayesmil.inference.modes._LOGITS", (3.0, 0.0)).start()


def main(argv: Sequence[str] | None = None) -> int:
    known = discover()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)} (default: all)")
    add("--quick", action="store_true", help="only check that they run; write nothing")
    add("--fresh", action="store_true", help="ignore cached results")
    add("--jobs", type=int, default=1, metavar="N", help="worker processes (default: 1)")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no benchmark is called {unknown[0]!r}; choose from {', '.join(known)}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")

    context = Context(quick=options.quick, fresh=options.fresh, jobs=options.jobs)
    if context.quick:
        print("Quick run: the figures below come from a fraction of the work. Do not quote them.")
        cut_runs_short()
    skipped = False
    for name in options.names or known:
        try:
            tables = import_module(f"benchmarks.{name}").run(context)
        except MissingDataError as error:
            print(f"Skipped {name}: {error}", file=sys.stderr)
            skipped = True
            continue
        for title, table in tables.items():
            print(f"\n## {title}\n\n{table}\n", flush=True)
        if not context.quick:
            for title in sorted(tables.keys() - write_tables(tables, HERE.parent)):
                print(f"No page shows {title}.", file=sys.stderr)
    # The data is not in the repository, so a quick check must be able to pass without it.
    return int(skipped and not context.quick)


if __name__ == "__main__":
    sys.exit(main())
