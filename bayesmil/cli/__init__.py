"""The ``bayesmil`` command.

Each command is a module with ``SUMMARY``, ``EXAMPLES``, ``configure(parser)`` and ``run(args)``.
They import the numerical libraries inside functions, so that ``--help`` answers at once.
"""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from bayesmil import __version__
from bayesmil.cli import calibrate, demo, evaluate, fit, predict, report
from bayesmil.cli.errors import run_guarded

__all__ = ["main"]

_COMMANDS = {
    "demo": demo,
    "evaluate": evaluate,
    "fit": fit,
    "calibrate": calibrate,
    "predict": predict,
    "report": report,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesmil: error: {message} (see `{self.prog} --help`)\n")


def _examples(lines: Sequence[str]) -> str:
    return "examples:" + "".join(f"\n  {line}" for line in lines)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="bayesmil",
        description="Bayesian multiple-instance learning.",
        epilog=_examples([module.EXAMPLES[0] for module in _COMMANDS.values()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"bayesmil {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=module.SUMMARY,
            epilog=_examples(module.EXAMPLES),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    args = _parser().parse_args(argv)
    return run_guarded(lambda: args.run(args))
