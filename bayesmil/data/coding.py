"""Code each bag's covariates as the columns, or terms, of a design matrix.

- A number is standardised. A missing one is the training mean, and has an indicator of its own.
- Two levels are one term, at -1/2 and 1/2. More levels have a term each, and are partly pooled.
- A missing level is a level of its own. Without one in training, it is an unseen level.
- Every covariate with levels has a term for those unseen in training, which no training bag uses.
- So that a model holds no one bag's value, levels of only one bag or patient are joined into
  one, and a number that only one or two have is not used.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.covariates import as_numbers, has_levels, level_keys, spelled_keys
from bayesmil.bags.matrices import listing
from bayesmil.bags.names import are_patients, suggested_patients
from bayesmil.bags.vocabulary import PATIENT, SITE
from bayesmil.bags.words import normalise
from bayesmil.data.wild import refuse_far_codes
from bayesmil.runtime import warn

NUMBER, CONTRAST, LEVEL, MISSING, UNSEEN = "number", "contrast", "level", "missing", "unseen"
RARE = "(seen once)"
_FAR = 6
"""In standard deviations of the training bags."""
SEVERAL = 3
"""What a model keeps of the features is an average over at least so many bags."""


@dataclass(frozen=True)
class Coding:
    """Each array has an entry for every term.

    `level` names a term's level, and `against` the other one of a contrast. `center` and `gain`
    standardise a number. `count` is that of the training bags which a term speaks of. `personal` is
    1 in the terms of `patient_covariates`; files of format 2 do not say.
    """

    covariate: np.ndarray
    kind: np.ndarray
    level: np.ndarray
    against: np.ndarray
    center: np.ndarray
    gain: np.ndarray
    count: np.ndarray
    personal: np.ndarray | None = None

    @classmethod
    def learn(cls, bags: Bags) -> Self | None:
        """None if the bags have no covariates."""
        if bags.covariates is None:
            return None
        personal = patient_covariates(bags)
        terms = [
            (name, *term, int(name in personal))
            for name, values in bags.covariates.items()
            for term in (_of_levels(values) if has_levels(values) else _of_numbers(values))
        ]
        return cls(*map(np.array, zip(*terms, strict=True)))

    @property
    def names(self) -> list[str]:
        """The covariates."""
        return list(dict.fromkeys(self.covariate.tolist()))

    @property
    def labels(self) -> list[str]:
        """The terms, as coordinates."""
        pairs = zip(self.covariate.tolist(), self.level.tolist(), strict=True)
        return [f"{name}: {level}" if level else name for name, level in pairs]

    def design(self, bags: Bags) -> np.ndarray:
        """Shape (bags, terms)."""
        given = (
            {} if bags.covariates is None else {c.casefold(): v for c, v in bags.covariates.items()}
        )
        if lacking := [name for name in self.names if name.casefold() not in given]:
            raise ValueError(
                f"The model needs the covariates {listing(lacking)}, which these bags lack. Pass "
                "them as Bags(..., covariates=...), or read_bags(..., covariates=...)."
            )
        design = np.zeros((len(bags), len(self.kind)))
        for name in self.names:
            own = np.flatnonzero(self.covariate == name)
            code = self._numbers if self.kind[own[0]] == NUMBER else self._levels
            design[:, own] = code(given[name.casefold()], own)
        return design

    def check(self, bags: Bags) -> None:
        """Refuse bags that lack a covariate, and warn of values that training did not have."""
        design, found = self.design(bags), []
        assert bags.covariates is not None
        given = bags.covariates.rename(columns=str.casefold)
        for k, (name, kind) in enumerate(zip(self.covariate.tolist(), self.kind, strict=True)):
            values, own = given[name.casefold()], self.kind[self.covariate == name]
            if kind == UNSEEN and (new := design[:, k] > 0).any():
                levels = listing(values[new].astype(object).fillna("(missing)").unique())
                found.append(
                    f"{name!r} is {levels} in {new.sum()}, which gets the levels' mean and spread"
                )
            elif kind == NUMBER and (far := abs(design[:, k]) > _FAR).any():
                refuse_far_codes(as_numbers(values).to_numpy()[far], bags.ids[far], name)
            if kind == NUMBER and MISSING not in own and (count := as_numbers(values).isna().sum()):
                found.append(f"{name!r} is missing in {count}, which gets the training mean")
        if found:
            warn(f"These {len(bags)} bags are unlike any in training: {'; '.join(found)}.")

    def _numbers(self, values: pd.Series, own: np.ndarray) -> np.ndarray:
        z = (as_numbers(values).to_numpy() - self.center[own[0]]) * self.gain[own[0]]
        return np.column_stack([np.nan_to_num(z), np.isnan(z)][: len(own)])

    def _levels(self, values: pd.Series, own: np.ndarray) -> np.ndarray:
        keys_of = partial(spelled_keys, among=[*self.level[own], *self.against[own]])
        keys, kind = keys_of(values)[:, None], self.kind[own]
        levels = np.where(kind == MISSING, "", keys_of(self.level[own]))
        others = (keys == keys_of(self.against[own])) & (kind == CONTRAST)
        columns = ((keys == levels) & (kind != UNSEEN)) * np.where(
            kind == CONTRAST, 0.5, 1
        ) - others / 2
        columns[:, -1] = ~columns.any(axis=1)
        return columns


def patient_covariates(bags: Bags) -> list[str]:
    """Those that give each patient an effect: most of their levels are one patient's bags."""
    found = []
    for name, values in () if bags.covariates is None else bags.covariates.items():
        keys = pd.Series(level_keys(values))
        levels = pd.DataFrame({"bags": bags.ids, "patients": _owners(bags, str(name))})
        counts = levels[~keys.isin(["", RARE])].groupby(keys).nunique()
        own = (counts["patients"] == 1) & (counts["bags"] > 1)
        is_named = normalise(str(name)) in PATIENT and (counts["bags"] > 1).any()
        if has_levels(values) and (is_named or 2 * own.sum() > (counts["bags"] > 1).sum()):
            found.append(str(name))
    return found


def _owners(bags: Bags, covariate: str) -> np.ndarray:
    """Each bag's patient; or its id, where the groups may be sites."""
    names = suggested_patients(bags.ids) if bags.groups is None else bags.groups
    return names if are_patients(names) and normalise(covariate) not in SITE else bags.ids


def without_rare_values(bags: Bags) -> Bags:
    """For training: one patient's level becomes `RARE`, and a number of one or two is missing."""
    if bags.covariates is None:
        return bags
    frame, personal, bags = bags.covariates.copy(), patient_covariates(bags), bags[:]
    for name, values in frame.items():
        keys = pd.Series(spelled_keys(values))
        owners = pd.Series(bags.ids if name in personal else _owners(bags, str(name)))
        once = (owners.groupby(keys).transform("nunique") == 1) & ~keys.isin(["", RARE])
        if has_levels(values) and once.any():
            warn(f"The levels of {name!r} of only one bag or patient are fitted as one, {RARE!r}.")
            if values.dtype == "category" and RARE not in values.cat.categories:
                values = values.cat.add_categories(RARE)
            frame[name] = values.mask(once, RARE)
        elif not has_levels(values) and 0 < owners[keys != ""].nunique() < SEVERAL:
            warn(
                f"The covariate {name!r} is not used, as only one or two bags or patients have it."
            )
            frame[name] = np.nan
    bags.covariates = frame
    return bags


type _Term = tuple[str, str, str, float, float, int]


def _of_numbers(values: pd.Series) -> list[_Term]:
    known = as_numbers(values).dropna().to_numpy()
    center, sd = (known.mean(), known.std()) if known.size else (0.0, 0.0)
    gain = 1 / sd if known.size and np.ptp(known) > 1e-12 * abs(center) else 0.0
    return [(NUMBER, "", "", center, gain, len(known)), *_missing(len(values) - len(known))]


def _of_levels(values: pd.Series) -> list[_Term]:
    """Levels are sorted, unless they are those of a pandas categorical."""
    keys = spelled_keys(values)
    order = np.argsort(values.cat.codes if values.dtype == "category" else keys, kind="stable")
    spelled = pd.Series(values.to_numpy()[order], keys[order]).drop("", errors="ignore")
    levels = spelled.groupby(level=0, sort=False).agg(["first", "size"])
    terms = [
        (LEVEL, str(name).strip(), "", 0.0, 1.0, count) for name, count in levels.to_numpy(object)
    ]
    if len(terms) == 2:
        terms = [(CONTRAST, terms[1][1], terms[0][1], 0.0, 1.0, terms[1][-1])]
    return [
        *terms,
        *_missing(len(values) - len(spelled)),
        (UNSEEN, "(a new level)", "", 0.0, 1.0, 0),
    ]


def _missing(count: int) -> list[_Term]:
    return [(MISSING, "(missing)", "", 0.0, 1.0, count)] if count else []
