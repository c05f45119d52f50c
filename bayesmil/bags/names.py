"""What the ids of bags, and the names of columns, say of where the bags come from."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags.covariates import level_keys
from bayesmil.bags.vocabulary import PART, PATIENT, PERHAPS_PATIENT, PERSON_IN_ID, WHOLE
from bayesmil.bags.words import normalise

_BARCODE = re.compile(r"tcga[-_.](\w\w)[-_.]([0-9a-z]{4})")
_NAMED = re.compile(rf"(?<![a-z])({PERSON_IN_ID})[\W_]*(?:id)?[\W_]*0*(\d+)")
_DONOR = re.compile(r"gtex-[0-9a-z]{4,5}(?=-)|target-\d\d-[a-z]{6}")
_LATER = re.compile(r"(?<=[\W_])p\d+(?![a-z\d])")
"""A patient after the slide, unless it is a stain such as p53."""
_ACCESSION = re.compile(r"[a-z]{0,3}(?:20)?([012]\d)-\d{3}")
_PERSON = re.compile(rf"(?<![a-z])(?:{PERSON_IN_ID}|p)[\W_]*\d")
_NUMBERED = re.compile(r"\D*?(\d{1,9})")
_CUT = re.compile(r"\d+(?=[\W_].|[a-z]+\d*$)|[a-z](?=[\W_](left|right)(?![a-z]))")
_NO_CUT = re.compile(
    r"(?<!\d)(19|20)\d\d([-_.]?)(0\d|1[012])\2[0-3]\d(?!\d)"
    r"|(plate|batch|site|cent(re|er)|hospital|class|grade|fold)[\W_]?\d+"
    r"|^(?=.*(cc|[=(]))[bcnopsfilrh\d()=#@+\[\]/\\.-]+$"
)
"""Dates, sites and SMILES."""
_SUFFIX = re.compile(r"\.(?!left)[a-z]\w{1,3}$")
_LEAST_PATIENTS, _LEAST_FOLDERS, _MOST_EACH = 4, 11, 20
"""Fewer beginnings, or larger ones, are more likely sites or years; and few folders, classes."""

_WELL = re.compile(r"[A-Pa-p]\d\d?|[Rr]\d\d?[Cc]\d\d?")


def barcode_patients(ids: np.ndarray) -> np.ndarray:
    """The patient in each TCGA barcode; any other id as it is."""
    names = ids.astype(str).tolist()
    found = (_BARCODE.search(name.lower()) for name in names)
    pairs = zip(names, found, strict=True)
    return np.array(["TCGA-{}-{}".format(*m.groups()).upper() if m else own for own, m in pairs])


def suggested_patients(ids: np.ndarray) -> np.ndarray:
    """The part of each id that may name its patient, as in ``patient_4_node_2`` or ``17_left``."""
    codes, names = pd.factorize(ids.astype(str))
    found = [_patient_in(name) for name in names]
    cuts = [[] if own else beginnings(name) for name, own in zip(names, found, strict=True)]
    for depth in range(max(map(len, cuts))):
        stems = {k: own[depth] for k, own in enumerate(cuts) if len(own) > depth}
        in_folders = any(names[k][len(stem) :].startswith("/") for k, stem in stems.items())
        least = max(_LEAST_FOLDERS if in_folders else _LEAST_PATIENTS, len(stems) / _MOST_EACH)
        if len(set(stems.values())) >= least and not _are_years(names, stems):
            bare, known = [_SUFFIX.sub("", name.lower()) for name in names], set(stems.values())
            stems |= {k: own for k, own in enumerate(bare) if own in known and not found[k]}
            found = [stems.get(k, own) for k, own in enumerate(found)]
            break
    found = [own or name for name, own in zip(names, found, strict=True)]
    later = [_LATER.search(name.lower()) for name in names]
    if all(later) and are_patients(patients := [own[0] for own in later if own], _LEAST_PATIENTS):
        count = len(set(found))
        found = patients if count == len(found) or count < len(set(patients)) else found
    return np.array(found)[codes]


def are_patients(names: Any, least: int = _LEAST_FOLDERS) -> bool:
    """Whether the names of some bags' origins are so many, and so rare, as to be no sites."""
    return len(set(names)) >= max(least, len(names) / _MOST_EACH)


def is_person(name: str) -> bool:
    """Whether it is like ``P12``, ``patient_4`` or a TCGA barcode."""
    return bool(_PERSON.match(name.lower()) or _BARCODE.match(name.lower()))


def _are_years(names: np.ndarray, stems: dict[int, str]) -> bool:
    """As in the accession number ``S19-1234``. Patients would be counted from one."""
    found = [_ACCESSION.match(names[k].lower()) for k in stems]
    return all(
        own and own.end(1) == len(stem) and int(own[1]) > 1 and not _PERSON.match(stem)
        for own, stem in zip(found, stems.values(), strict=True)
    )


def beginnings(name: str) -> list[str]:
    """Each one that ends in a number and is followed by a further part, or is before a side."""
    name = _SUFFIX.sub("", name.lower())
    masked = _NO_CUT.sub(lambda other: "#" * len(other[0]), name)
    return [name[: number.end()] for number in _CUT.finditer(masked)]


def _patient_in(name: str) -> str:
    if (barcode := barcode_patients(np.array([name]))[0]).startswith("TCGA-"):
        return str(barcode)
    if donor := _DONOR.search(name.lower()):
        return donor[0]
    return "{}_{}".format(*named.groups()) if (named := _NAMED.search(name.lower())) else ""


def is_numbering(ids: np.ndarray) -> bool:
    """Whether the ids only count the bags, from 0 or 1, so that any other set may have them too."""
    numbers = set()
    for name in level_keys(pd.unique(ids)).tolist():
        if not (number := _NUMBERED.fullmatch(_SUFFIX.sub("", name))) or _PERSON.search(name):
            return False
        numbers.add(int(number[1]))
    return min(numbers) <= 1 and max(numbers) - min(numbers) < len(numbers)


def compound_ids(parts: Sequence[pd.Series]) -> pd.Series:
    """Ids such as ``plate/well``. They are empty where a part is. A lone column stays as it is."""
    if len(parts) == 1:
        return parts[0]
    first, *rest = texts = [part.astype(str).str.replace("/", "%2F") for part in parts]
    return first.str.cat(rest, sep="/").mask(np.any([own == "" for own in texts], axis=0), "")


def check_one_place(
    name: Hashable | list[Any], ids: Any, others: Mapping[Any, Any], tasks: Any = None
) -> None:
    """Refuse ids such as wells' that recur on several plates, which one of the `others` names.

    `name` is the ids' column, or columns. An id under two `tasks` is two bags already.
    """
    names = name if isinstance(name, list) else [name]
    own = {normalise(str(each)) for each in names}
    wholes = [key for key in others if key not in names and WHOLE.fullmatch(normalise(str(key)))]
    if not wholes or own <= PATIENT | PERHAPS_PATIENT:
        return
    ids, is_part = np.asarray(ids), any(map(PART.fullmatch, own))
    if not is_part and not all(map(_WELL.fullmatch, map(str, set(ids)))):
        return
    for key in wholes:
        places = pd.Series(np.asarray(others[key]))
        counts = places.groupby([ids] if tasks is None else [ids, np.asarray(tasks)]).nunique()
        # Samples may be called P1 and P2 too, but wells lie in rows, and share their plates.
        in_rows = is_part or len({str(each)[0] for each in set(ids)}) > 1
        shared = counts.sum() >= 1.5 * places.nunique()
        if counts.max() > 1 and ((in_rows and shared) or "plate" in str(key).lower()):
            well = counts.index.get_level_values(0)[counts.argmax()]
            raise ValueError(
                f"{names[-1]} {str(well)!r} occurs under {counts.max()} values of {key!r}, so it "
                f"is not one bag; name the bags by both, as bag={[key, *names]!r} "
                f"(--bag {','.join(map(str, [key, *names]))})"
            )
