import numpy as np
import pandas as pd
import pytest

from bayesmil.bags.words import is_missing, positive_index

PAIRS = [
    ("cancer", "normal"),
    ("tumor_tissue", "normal_tissue"),
    ("Musk", "non-musk"),
    ("not healthy", "healthy"),
    ("melanoma", "Benign"),
    ("+", "-"),
    ("+1", "-1"),
    ("10", "9"),
    (b"case", b"control"),
    (2, 1),
    (np.True_, np.False_),
]


@pytest.mark.parametrize(("positive", "negative"), PAIRS)
def test_the_positive_class_is_found_in_either_order(positive, negative):
    assert positive_index([positive, negative]) == 0
    assert positive_index([negative, positive]) == 1
    assert not is_missing([positive, negative]).any()


@pytest.mark.parametrize("classes", [("cat", "dog"), ("tumor", "lesion"), ("normal", "benign")])
def test_other_words_say_nothing(classes):
    assert positive_index(classes) is None


MARKS = "|NA|n/a|N.A.|NaN|<NA>|#N/A|#REF!|NULL|?|.|-|--|'--|None|Unknown|[Not Available]"


@pytest.mark.parametrize("mark", [None, np.nan, pd.NA, *MARKS.split("|")])
@pytest.mark.parametrize("classes", [("case", "control"), (1, 0)])
def test_missing_labels(mark, classes):
    assert is_missing([mark, *classes, mark]).tolist() == [True, False, False, True]


@pytest.mark.parametrize("labels", ["- + ++", "None Mild Severe", "known unknown", "tumor -"])
def test_words_that_are_classes_beside_these_others(labels):
    assert not is_missing(labels.split()).any()
