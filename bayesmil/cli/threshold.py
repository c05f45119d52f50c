"""``--sensitivity`` and ``--interval``: a threshold from the training bags, and a level."""

import argparse


def _share(text: str) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"must be between 0 and 1, such as 0.95, not {text}")
    return value


def add_sensitivity_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sensitivity",
        type=_share,
        metavar="SHARE",
        help="choose the threshold that finds this share of positive bags, such as 0.95, by "
        "cross-validation within the training bags (default: a threshold of 0.5)",
    )


def add_interval_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--interval",
        type=_share,
        default=0.9,
        metavar="SHARE",
        help="the probability within each interval (default: %(default)s)",
    )
