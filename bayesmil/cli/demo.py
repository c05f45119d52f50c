"""``bayesmil demo``."""

import argparse

from bayesmil.cli.model import add_model_arguments, check_flags, make_model
from bayesmil.cli.output import print_summary

SUMMARY = "fit and score bags of handwritten digits; needs no download"
EXAMPLES = ("bayesmil demo", "bayesmil demo --prior ard")


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import train_test_split

    from bayesmil.datasets import load_digit_bags

    check_flags(args)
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
