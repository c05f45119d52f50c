"""``bayesmil demo``."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from bayesmil.cli.model import check_flags, make_model
from bayesmil.cli.output import print_summary
from bayesmil.datasets import load_digit_bags
from bayesmil.io.outputs import check_outputs
from bayesmil.report.digits import digits_figure, shown_bags
from bayesmil.report.page import write_report
from bayesmil.report.parts import embedded
from bayesmil.report.subject import Subject

_DIGIT, _BAGS, _SIZES = 8, 200, (3, 8)
"""An 8 is the digit that is most easily taken for another, so some bags are truly in doubt."""


def run(args: argparse.Namespace) -> None:
    if not (args.model or args.kernel or args.prior or args.bag_size):
        args.model = "sparse"
    check_flags(args)
    check_outputs({"report": args.output}, inputs=[])
    data = load_digit_bags(n_bags=_BAGS, digit=_DIGIT, size_range=_SIZES, random_state=args.seed)
    bags, y = data.bags, data.y
    train, test = train_test_split(
        np.arange(len(y)), test_size=1 / 3, stratify=y, random_state=args.seed
    )
    print(f"{len(bags)} bags of handwritten digits: {bags.sizes.sum()} images, 8 x 8 pixels each")
    print(
        f"A bag is positive if it holds an {_DIGIT}. The model is never told which image that is."
    )
    print(f"Fitting on {len(train)} bags.", flush=True)
    classes = np.array([f"without an {_DIGIT}", f"with an {_DIGIT}"])
    model = make_model(args, bags)._fit_to(bags[train], y[train], names=classes)
    subject = Subject(model, bags[test], y[test])
    truth, scores = (
        [data.instance_labels[i] for i in test],
        model.predict_instance_proba(bags[test]),
    )
    print(f"\nOn {len(test)} held-out bags")
    print(f"  bag AUC       {roc_auc_score(y[test], subject.columns['mean']):.3f}")
    print(f"  instance AUC  {roc_auc_score(np.concatenate(truth), np.concatenate(scores)):.3f}")
    heading = "probability" + " (90% interval)" * subject.has_intervals
    print(f"\n  {'bag':<5}{heading:<28}{'label':<14}likeliest image")
    for k in shown_bags(subject):
        best = scores[k].argmax()
        found = f"{best + 1} of {len(scores[k])}, {'an' if truth[k][best] else 'not an'} {_DIGIT}"
        print(f"  {subject.name(k):<5}{subject.estimate(k):<28}{subject.label(k):<14}{found}")
    print_summary(model, bags[train])
    print(f"\nChecks of the fit: {str(model.diagnose()).splitlines()[0]}")

    plt.switch_backend("agg")
    names = {"data_name": "Bags of handwritten digits", "model_name": "bayesmil demo"}
    picture = embedded(digits_figure(subject, truth, _DIGIT))
    write_report(subject, args.output, template="demo.html", digits=picture, digit=_DIGIT, **names)
    print(f"\nWrote the digits and a report on them to {args.output}; open it in a browser.")
