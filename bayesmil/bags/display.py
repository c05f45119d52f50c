"""HTML for notebooks. All text is escaped, and kept from being read as mathematics."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags.covariates import has_levels
from bayesmil.bags.matrices import listing


def card(title: str, *parts: str) -> str:
    """`parts` are HTML already."""
    heading = f"<p><strong>{escape(title)}</strong></p>"
    return f'<div class="bayesmil tex2jax_ignore mathjax_ignore">{heading}{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>" * bool(text)


def folded(title: str, part: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{part}</details>"


def table(frame: pd.DataFrame, header: bool = True) -> str:
    """Its index, which may have several levels, heads the rows. Text reads from the left."""

    def cells(tag: str, values: Any) -> str:
        return "".join(f'<{tag} style="text-align:left">{escape(str(v))}</{tag}>' for v in values)

    names = [name or "" for name in frame.index.names]
    head = f"<thead><tr>{cells('th', [*names, *frame])}</tr></thead>" * header
    each = zip(frame.index.to_frame().to_numpy(object), frame.to_numpy(object), strict=True)
    rows = "".join(f"<tr>{cells('th', key)}{cells('td', row)}</tr>" for key, row in each)
    return f"<table>{head}<tbody>{rows}</tbody></table>"


def facts(known: Mapping[str, str]) -> str:
    return table(pd.Series(known, dtype=object).to_frame(), header=False)


def of_bags(bags: Any) -> str:
    """Counts, sizes, and all that is known of them. No value is read."""
    if not len(bags):
        return card("No bags")
    sizes, names = np.quantile(bags.sizes, [0, 1, 0.5]), bags.feature_names
    known = {
        "instances": "{:,} in all; {:,.0f} to {:,.0f} in a bag, median {:,.0f}".format(
            bags.sizes.sum(), *sizes
        ),
        "features": f"{bags.n_features:,}" + ("" if names is None else f": {listing(names, 5)}"),
        "ids": listing(bags.ids, 5),
    }
    for name in ("tasks", "groups"):
        if (values := getattr(bags, name)) is not None:
            known[name] = f"{len(levels := pd.unique(values)):,}: {listing(levels, 5)}"
    if bags.slides is not None:
        known["slides"] = f"{sum(len(own.unique()) for own in bags.slides):,}"
    if bags.boxes is not None:
        known["boxes"] = "each instance's place in its image"
    for name, values in () if bags.covariates is None else bags.covariates.items():
        given, missing = values.dropna(), values.isna().sum()
        span = (
            listing(given.unique(), 5)
            if has_levels(values)
            else "{:.4g} to {:.4g}".format(*given.astype(float).agg(["min", "max"]))
        )
        known[f"covariate {name}"] = span + f"; missing in {missing:,}" * bool(missing)
    return card(f"{len(bags):,} bag{'s' * (len(bags) > 1)}", facts(known))
