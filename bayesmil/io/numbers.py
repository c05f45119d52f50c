"""Numbers as people and spreadsheets write them: with decimal commas, and thousands set apart."""

import re

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
"""Its mark may be the decimal one, or set the thousands apart."""
_GAPS = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_THOUSANDS = re.compile(
    rf"^[-+]?\d+([.{_GAPS}]\d{{3}})+(?=,\d)|^[-+]?\d+([,{_GAPS}]\d{{3}})+(?=\.\d)"
)
# Full-width characters, as East Asian keyboards type them, and the typographic minus.
_PLAIN = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | {0x2212: ord("-")}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def decimal_mark(rows: list[list[str]], separator: str) -> str:
    """That of most numbers in these rows; ``""`` if they do not show it."""
    written = ((c, _THOUSANDS.sub("0", cell)) for row in rows for c, cell in enumerate(row))
    cells = {(c, cell) for c, cell in written if is_number(cell)}
    unsure = {(c, cell) for c, cell in cells if re.fullmatch(_EITHER, cell)}
    commas, points = (sum(mark in cell for _, cell in cells - unsure) for mark in ",.")
    if commas or points:
        return "," if commas >= points else "."
    if any("." in cell for _, cell in unsure):
        return "."
    # Beside whole numbers in the hundreds, a comma before three digits may be no decimal one.
    large = {c for c, cell in cells if cell.isdecimal() and len(cell) > 2}
    return "," if unsure and separator == ";" and large.isdisjoint(dict(unsure)) else ""


def parse_numbers(text: pd.Series, mark: str) -> pd.Series:
    """NaN where a cell is no number. True and false are 1 and 0.

    ``1,064`` among decimal points, or ``1.064`` among commas, is over a thousand if the column's
    other numbers bear that out. Otherwise it is an error.
    """
    text = text.str.casefold().str.translate(_PLAIN).replace({"true": "1", "false": "0"})
    own, other = (_under(text, each) for each in (",." if mark == "," else ".,"))
    if mark != "." and other.count() > own.count() and (other.notna() | own.isna()).all():
        return other
    if (unsure := text.str.fullmatch(_EITHER) & ~text.str.contains(mark or ".", regex=False)).any():
        rest = own[~unsure].dropna().abs()
        likely = (rest >= 100).any() or (mark == "." and not (rest % 1).any())
        if not (likely if mark else own.count() > other.count()):
            raise ValueError(
                f"the mark in {text[unsure].iloc[0]!r} may be a decimal mark or a thousands "
                "separator; save the file with decimal points and no thousands separators"
            )
    return own


def _under(text: pd.Series, mark: str) -> pd.Series:
    gap = f"[{'.' if mark == ',' else ','}{_GAPS}]"
    grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({gap}\d{{2,3}})*{gap}\d{{3}}([{mark}]\d*)?")
    text = text.mask(grouped, text[grouped].str.replace(gap, "", regex=True))
    text = text.str.translate(str.maketrans(",.", ".,")) if mark == "," else text
    return pd.to_numeric(text, errors="coerce").astype(np.float64)
