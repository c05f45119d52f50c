"""The ``bayesmil`` command.

A command's module is imported only to run it, so that ``--help`` answers at once.
"""

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from bayesmil import __version__
from bayesmil.cli.commands import COMMANDS
from bayesmil.cli.errors import run_guarded

__all__ = ["main"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesmil: error: {message} (see `{self.prog} --help`)\n")


def _examples(lines: Sequence[str]) -> str:
    return "examples:" + "".join(f"\n  {line}" for line in lines)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="bayesmil",
        description="Bayesian multiple-instance learning.",
        epilog=_examples([examples[0] for _, examples, _ in COMMANDS.values()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"bayesmil {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (summary, examples, configure) in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=_examples(examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        configure(command)
        command.set_defaults(command=name)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    args = _parser().parse_args(argv)
    return run_guarded(lambda: import_module(f"{__name__}.{args.command}").run(args))
