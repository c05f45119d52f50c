"""``bayesmil demo``."""

import argparse
from pathlib import Path

from bayesmil.cli.model import add_model_arguments, check_flags, make_model
from bayesmil.cli.output import check_outputs, print_summary

SUMMARY = "fit bags of handwritten digits and write a report; needs no download"
EXAMPLES = ("bayesmil demo", "bayesmil demo --prior ard -o digits.html")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("bayesmil-demo.html"),
        metavar="HTML",
        help="report to write (default: %(default)s)",
    )
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import train_test_split

    from bayesmil.datasets import load_digit_bags
    from bayesmil.report.page import write_report
    from bayesmil.report.subject import Subject

    check_flags(args)
    check_outputs([args.output], inputs=[])
    data = load_digit_bags(random_state=args.seed)
    bags, y = data.bags, data.y
    train, test = train_test_split(
        np.arange(len(y)), test_size=1 / 3, stratify=y, random_state=args.seed
    )
    print(f"{len(bags)} bags of handwritten digits: {bags.sizes.sum()} images, 8 x 8 pixels each")
    print(f"Fitting on {len(train)} bags. The model sees bag labels only, never an image's label.")
    model = make_model(args, bags).fit(bags[train], y[train])

    bag_auc = roc_auc_score(y[test], model.predict_proba(bags[test])[:, 1])
    instance_auc = roc_auc_score(
        np.concatenate([data.instance_labels[i] for i in test]),
        np.concatenate(model.predict_instance_proba(bags[test])),
    )
    print(f"\nOn {len(test)} held-out bags")
    print(f"  bag AUC       {bag_auc:.3f}")
    print(f"  instance AUC  {instance_auc:.3f}")
    print_summary(model, bags[train])

    subject = Subject(model, bags[test], np.array(["no 9", "has a 9"]), y[test])
    write_report(
        subject, args.output, data_name="Bags of handwritten digits", model_name="bayesmil demo"
    )
    print(f"\nWrote a report on the held-out bags to {args.output}; open it in a browser.")
