"""``--scheduler``: the connection to a Dask cluster."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 10  # seconds


def check_scheduler(args: argparse.Namespace) -> None:
    """Refuse, before connecting, a fit that cannot be sharded."""
    if args.scheduler is None:
        return
    if args.model == "sparse" or args.inference == "nuts":
        raise ValueError("--scheduler applies neither to --model sparse nor to NUTS")
    if not args.scheduler.strip():
        raise ValueError("--scheduler needs an address, such as tcp://HOST:8786")


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`, which has at least one worker."""
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'bayesmil[dask]'") from None
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except OSError:
        raise ValueError(f"no Dask scheduler answered at {address} in {_PATIENCE} s") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"--scheduler {address} is not like tcp://HOST:8786: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise ValueError(f"the scheduler at {address} has no workers") from None
        count = len(client.nthreads())
        print(f"Connected to {address}: {count} worker{'s' * (count != 1)}")
        yield client
