"""What the text in a column means: numbers, dates or categories."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topo_sheaf.data.files.tables import Table, flags

#: In lower case, how programs write a missing value.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n", ".")
_NO_NUMBER = pa.array([*MISSING, "none", "-"])
_TRUTH = pa.array(["false", "true"])

_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th)?"
#: Dates that can be read in one way only: ISO 8601, or with the month's name and the whole year.
_ISO_DATE = r"^\d{4}-\d\d-\d\d([t ]\d\d:\d\d|$)"
_WORDED_DATE = rf"^([a-z]+,? )?({_MONTH} {_DAY},?|{_DAY}[ -]{_MONTH},?|{_MONTH})[ -]\d{{4}}\b"
_OTHER_DATE = (
    r"^(\d\d?[./ -]+(\d\d?|\pL{3,9})[./ -]+\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    r"|\d{4}[./-]\d\d?[./-]\d\d?|\d{4}-(0\d|1[0-2])$|\d\d?/\d{4}$|\d+:\d\d)\b"
    rf"|^(\d\d?[ -]?|[a-z]{{3}},? )?{_MONTH}[ -]*\d(.*\d)"
)
#: A number with a currency, a unit, brackets, a decimal comma or thousands separators.
_FORMATTED = (
    r"^[(+−-]?\p{Sc}? ?\d+([.,'\pZ]\d{3})*([.,]\d+(e[+-]?\d+)?)?"
    r"(\pZ?([%\p{Sc}]|°\pL?|[kcm][gmb]|lbs?)|\pZ(\pL{1,3}|\pL+s)|[)-])?$|^[a-z]{3} \d+[.,]\d+$"
)
_MARKS = {"point": ".", "comma": ","}


def matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Mark the cells in which a regular expression is found."""
    return flags(pc.match_substring_regex(text, pattern))


def category_key(value: str) -> str:
    """Reduce a category to what must match.

    >>> category_key("New  York") == category_key("new york"), category_key("3.0")
    (True, '3')
    """
    key = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    whole, _, fraction = key.partition(".")
    return whole if whole.lstrip("-").isdecimal() and not fraction.strip("0") else key


def distinct(text: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """Return a column's values in order of appearance, and which of them each cell holds."""
    encoded = text.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def kind_of(table: Table, column: int) -> str:
    """Tell whether most of a column is meant as "numbers", as "dates" or as "text"."""
    if _holds_numbers(table.columns[column]):
        return "numbers"
    with suppress(pa.ArrowInvalid):  # Plain fractions, the commonest case, need no pattern.
        values = table.text(column).cast(pa.float64()).to_numpy()
        if (values > np.floor(values)).any():
            return "numbers"
    text = pc.utf8_lower(pc.unique(table.text(column)))
    text = text.filter(pc.invert(pc.is_in(text, _NO_NUMBER)))
    if flags(pc.is_in(text, _TRUTH)).all():
        return "numbers"
    if matches(text, r"^\d+$").all():
        return "text" if matches(text, r"^0\d").any() else "numbers"  # 007 is a code.
    if 2 * matches(text, r"\d|inf").sum() <= len(text):
        return "text"
    is_number = matches(text, f"{_NUMBER}|{_FORMATTED}")
    if 2 * is_number.sum() > len(text):
        return "numbers"
    is_date = matches(text, f"{_ISO_DATE}|{_WORDED_DATE}|{_OTHER_DATE}")
    return "dates" if 2 * (is_date | is_number).sum() > len(text) else "text"


def numbers(table: Table, column: int, remedy: str = "") -> NDArray[np.float64]:
    """Read a column as finite numbers, with NaN where one is missing. Dates count days."""
    values = table.columns[column]
    if _holds_numbers(values):
        result = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        result = _parse(table, column, remedy)
    if (infinite := np.abs(result) > np.finfo(np.float32).max).any():
        row = int(infinite.argmax())
        raise table.error(
            row,
            column,
            f"{values[row].as_py()!r} is infinite, or too large to compute with. "
            "Correct it, or leave the cell empty.",
        )
    return result


def _holds_numbers(values: pa.Array) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(is_kind(values.type) for is_kind in kinds)


def _parse(table: Table, column: int, remedy: str) -> NDArray[np.float64]:
    typed = text = table.text(column)

    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any() and (bad := bad & flags(text.is_valid())).any():
            row = int(bad.argmax())
            raise table.error(row, column, f"{typed[row].as_py()[:60]!r} {problem}{remedy}.")

    if table.decimal is None:
        with suppress(pa.ArrowInvalid):
            values = text.cast(pa.float64()).to_numpy()
            if not _may_be_thousands(text, ".", table.separator).any():
                return values
        for name, mark in _MARKS.items():
            refuse(
                _may_be_thousands(text, mark, table.separator),
                f"may have a decimal {name} or a thousands {name}. Say which with --decimal point "
                "or --decimal comma",
            )
    else:
        thousands = "[.' \xa0\u202f]" if table.decimal == "comma" else "[,' \xa0\u202f]"
        whole = rf"^[+−-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{_MARKS[table.decimal]}]\d*)?$"
        bare = pc.replace_substring_regex(text, thousands, "")
        text = pc.if_else(pc.match_substring_regex(text, whole), bare, text)
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64()).to_numpy()

    text = pc.replace_substring(pc.utf8_lower(text), "−", "-")
    text = pc.if_else(pc.is_in(text, _NO_NUMBER), None, text)
    if (truth := pc.index_in(text, _TRUTH)).null_count == text.null_count:
        return truth.cast(pa.float64()).to_numpy(zero_copy_only=False)
    plain = text if table.decimal == "point" else pc.replace_substring(text, ",", ".")
    is_number = matches(plain, _NUMBER)
    if not is_number.any() and kind_of(table, column) == "dates":
        days = _days(typed)
        refuse(np.isnan(days), "is no date that can be read in one way. Write it as 2024-01-31")
        return days
    refuse(
        ~is_number,
        "is no number, but the column holds numbers. Write it like -1234.5, without a unit "
        "(--decimal allows thousands separators)",
    )
    if table.decimal is None and plain != text:
        refuse(flags(pc.match_substring(text, ".")), "has a point, beside decimal commas. Use one")
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _may_be_thousands(text: pa.Array, mark: str, separator: str | None) -> NDArray[np.bool_]:
    """Mark values such as 1.200 or 1,200, if the rest of the column leaves open what they mean."""
    grouped = rf"^[+−-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
    first = pc.index(marks := pc.match_substring(text[:1000], mark), True).as_py()
    if first < 0 and len(marks) < len(text):
        first = pc.index(pc.match_substring(text, mark), True).as_py()
    if first < 0 or not re.match(grouped, text[first].as_py()):  # As in nearly every column.
        return np.zeros(len(text), bool)
    marked = flags(pc.match_substring(text, mark))
    if not matches(text, grouped)[marked].all():
        return np.zeros_like(marked)
    has_whole = matches(text, r"^[+−-]?[1-9]\d*$").any()
    if mark == {";": ",", ",": ".", None: "."}.get(separator):
        # The usual decimal mark, unless some numbers are padded to three places and others not.
        return marked & has_whole & matches(text, "0$")[marked].any()
    return marked & (has_whole or mark == ",")


def _days(text: pa.Array) -> NDArray[np.float64]:
    import pandas as pd

    days = np.full(len(text), np.nan)
    for pattern, form in ((_ISO_DATE, "ISO8601"), (_WORDED_DATE, "mixed")):
        if (chosen := matches(pc.utf8_lower(text), pattern)).any():
            dated = text.filter(pa.array(chosen)).to_pandas()
            times = pd.to_datetime(dated, errors="coerce", utc=True, format=form)
            days[chosen] = (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return days
