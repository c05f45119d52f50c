"""Each command's summary, examples and flags. Its work is `run`, in the module of its name."""

import argparse
from collections.abc import Callable
from pathlib import Path

from bayesmil.cli import flags

type Configure = Callable[[argparse.ArgumentParser], None]
COMMANDS: dict[str, tuple[str, tuple[str, ...], Configure]] = {}


def _command(summary: str, *examples: str) -> Callable[[Configure], Configure]:
    return lambda add: COMMANDS.setdefault(add.__name__, (summary, examples, add))[-1]


@_command(
    "fit bags of handwritten digits and write a report; needs no download",
    "bayesmil demo",
    "bayesmil demo --prior ard -o digits.html",
)
def demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("bayesmil-demo.html"),
        metavar="HTML",
        help="report to write (default: %(default)s)",
    )
    flags.add_model_arguments(parser, usual="sparse")


@_command(
    "cross-validate a model on labelled bags",
    "bayesmil evaluate train.csv",
    "bayesmil evaluate train.csv --folds 5 --group patient --prior ard",
    "bayesmil evaluate train.csv --model auto --json > scores.json",
    "bayesmil evaluate photos --labels labels.csv --folds 5",
    "bayesmil evaluate train.csv --covariates age --hold-out site --sensitivity 0.95",
    "bayesmil evaluate slides --labels labels.csv --split splits",
    "bayesmil evaluate train.csv --label tumour_share --outcome share",
    "bayesmil evaluate north.csv south.csv --compare",
)
def evaluate(parser: argparse.ArgumentParser) -> None:
    flags.add_data_arguments(parser, labelled=True)
    parser.add_argument(
        "--folds",
        type=int,
        metavar="N",
        help=f"number of folds (default: {flags.FOLDS}, or as many as the smaller class allows)",
    )
    parser.add_argument(
        "--hold-out",
        metavar="COLUMN",
        help="make a fold of each value of this column, such as site",
    )
    flags.add_split_argument(parser, "use these splits")
    parser.add_argument(
        "--predictions", type=Path, metavar="CSV", help="write each bag's held-out prediction"
    )
    flags.add_sensitivity_argument(parser)
    flags.add_interval_argument(parser)
    parser.add_argument(
        "--compare", action="store_true", help="also fit each task alone, and say if transfer helps"
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and all else on standard error"
    )
    flags.add_model_arguments(parser, tasks=True)


@_command(
    "fit a model to labelled bags and save it",
    "bayesmil fit train.csv -o model.nc",
    "bayesmil fit train.csv -o model.nc --bag slide --label grade --positive high",
    "bayesmil fit train.csv -o model.nc --model sparse",
    "bayesmil fit train.csv -o model.nc --model sccmil --subcategories 20",
    "bayesmil fit train.csv -o model.nc --model auto --jobs 3",
    "bayesmil fit patches.csv --labels slides.csv -o model.nc --kernel rbf",
    "bayesmil fit photos --labels labels.csv -o model.nc",
    "bayesmil fit slides --labels labels.csv -o model.nc --scheduler tcp://127.0.0.1:8786",
    "bayesmil fit slides --labels patients.csv --labels slides.csv --bag patient "
    "--covariates age,site --sensitivity 0.95 -o model.nc",
    "bayesmil fit train.csv -o model.nc --label subtype --background normal",
    "bayesmil fit train.csv -o model.nc --label months,died --outcome survival",
    "bayesmil fit cells.h5ad -o model.nc --bag donor --label status --obsm X_pca --by cell_type",
    "bayesmil fit north.csv south.csv -o sites.nc",
    "bayesmil fit east.csv -o east.nc --from sites.nc",
)
def fit(parser: argparse.ArgumentParser) -> None:
    flags.add_data_arguments(parser, labelled=True)
    flags.add_saving_arguments(parser, "MODEL")
    flags.add_split_argument(parser, "fit the training part of this split")
    flags.add_by_argument(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="shard the fit over the workers of this Dask cluster"
    )
    flags.add_sensitivity_argument(parser)
    flags.add_model_arguments(parser, tasks=True)


@_command(
    "make a saved model's instance probabilities and maps true to a few annotated bags",
    "bayesmil calibrate model.nc train.csv --annotations instances.csv -o calibrated.nc",
    "bayesmil calibrate model.nc photos --annotations masks -o calibrated.nc",
    "bayesmil calibrate model.nc slides --annotations masks --mask-step 32 -o calibrated.nc",
)
def calibrate(parser: argparse.ArgumentParser) -> None:
    flags.add_input_arguments(parser, labels=True)
    parser.add_argument(
        "--annotations",
        type=Path,
        required=True,
        metavar="PATH",
        help="table with the columns bag, instance and label; or a folder of masks, or of "
        "QuPath's GeoJSON or ASAP's XML, each named after its image or slide",
    )
    parser.add_argument(
        "--mask-step",
        type=int,
        default=1,
        metavar="N",
        help="pixels of the image or slide, along a side, to one of a mask (default: %(default)s)",
    )
    parser.add_argument(
        "--outlined",
        action="append",
        default=[],
        metavar="CLASS",
        help="a class of positive polygons (default: those named like tumour, or the only one)",
    )
    flags.add_scan_arguments(parser)
    flags.add_saving_arguments(parser, "MODEL2")


@_command(
    "score bags and instances with a saved model",
    "bayesmil predict model.nc new.csv -o bags.csv",
    "bayesmil predict model.nc new.csv -o bags.csv --instances instances.csv",
    "bayesmil predict model.nc photos -o bags.csv --maps maps",
    "bayesmil predict model.nc slides -o bags.csv --instances patches.csv",
    "bayesmil predict model.nc slides -o bags.csv --geojson tiles --no-maps",
    "bayesmil predict sites.nc new.csv -o bags.csv --as-task north",
)
def predict(parser: argparse.ArgumentParser) -> None:
    flags.add_input_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="CSV", help="table of bags to write"
    )
    parser.add_argument("--instances", type=Path, metavar="CSV", help="table of instances to write")
    parser.add_argument("--curves", type=Path, metavar="CSV", help="survival curves to write")
    flags.add_interval_argument(parser)
    flags.add_map_arguments(parser)
    tiles = parser.add_argument_group("tiles for QuPath")
    tiles.add_argument("--geojson", type=Path, metavar="FOLDER", help="write SLIDE.geojson here")
    flags.add_scan_arguments(tiles)


@_command(
    "write one HTML page on how a saved model does on some data",
    "bayesmil report model.nc test.csv -o report.html",
    "bayesmil report model.nc photos --labels labels.csv -o report.html",
    "bayesmil report sites.nc north.csv south.csv -o report.html",
)
def report(parser: argparse.ArgumentParser) -> None:
    flags.add_input_arguments(parser, labels=True)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="HTML", help="page to write"
    )
    flags.add_by_argument(parser)
    flags.add_interval_argument(parser)
