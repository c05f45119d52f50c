"""Turn whatever goes wrong in a command into one line on standard error, and an exit status."""

import io
import os
import sys
import warnings
from collections.abc import Callable
from functools import cache


def run_guarded(command: Callable[[], None]) -> int:
    """Run `command` and return its exit status. Under ``python -X dev`` a bug has its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Ids may be in any script.
    warn_once = cache(lambda text: _complain("warning", text))
    status = 1
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
            command()
        sys.stdout.flush()
        return 0
    except KeyboardInterrupt:
        status, message = 130, "interrupted"
    except BrokenPipeError:
        status, message = 141, "standard output was closed"
    except MemoryError as error:
        message = f"out of memory. {error}"
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, ImportError) as error:
        message = str(error)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        message = f"unexpected {error!r}; `python -X dev -m bayesmil ...` shows where"
    _drain()
    _complain("error", message)
    return status


def _drain() -> None:
    """Flush standard output, or discard it, so that Python does not fail again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _complain(kind: str, message: str) -> None:
    from tqdm import tqdm  # Its `write` first clears a progress bar from the line.

    tqdm.write(" ".join([f"bayesmil: {kind}:", *message.split()]), file=sys.stderr)
