"""Fill in the template, and write the page."""

from datetime import date
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from bayesmil import __version__
from bayesmil.estimators.covariates import scale_of
from bayesmil.io.atomic import atomic_path
from bayesmil.outcomes.scores import chance
from bayesmil.report.cases import maps, uncertain, unusual
from bayesmil.report.parts import Bar, counted, plural
from bayesmil.report.performance import as_table, performance, shown_scores
from bayesmil.report.relevance import advice, covariates, kinds, relevance
from bayesmil.report.subject import Subject


def write_report(
    subject: Subject,
    path: Path,
    *,
    data_name: str,
    model_name: str,
    by: str | None = None,
    template: str | None = None,
    **extras: object,
) -> None:
    """Write the page, whole or not at all. The two names are only shown.

    It compares the kinds of instance in the column `by`. A `template` that extends the usual one
    is given the `extras` too.
    """
    plt.switch_backend("agg")
    templates = Environment(
        loader=PackageLoader("bayesmil.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "plural": plural, "chance": chance}
    templates.filters |= {"as_table": as_table, "shown": shown_scores}
    templates.tests["bar"] = lambda cell: isinstance(cell, Bar)
    bags, outcome = subject.bags, subject.outcome
    page = templates.get_template(template or outcome.template).render(
        subject=subject,
        outcome=outcome,
        say=subject.say,
        data_name=data_name,
        model_name=model_name,
        estimator=type(subject.model).__name__,
        kind=subject.offers.kind,
        fit=subject.model.idata_.attrs,
        median_size=np.median(bags.sizes),
        tasks=[] if bags.tasks is None else np.unique(bags.tasks).tolist(),
        n_groups=0 if bags.groups is None else len(np.unique(bags.groups)),
        performance=performance(subject),
        scale=scale_of(subject.model),
        ratio=outcome.ratio,
        relevance=relevance(subject),
        advice=advice(subject),
        sparse=subject.offers.sparse,
        diagnosis=subject.model.diagnose(),
        uncertain=uncertain(subject),
        maps=maps(subject),
        level=subject.level,
        unusual=unusual(subject),
        covariates=covariates(subject),
        kinds=by and kinds(subject, by),
        version=__version__,
        today=date.today(),
        **extras,
    )
    with atomic_path(path, "report") as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
