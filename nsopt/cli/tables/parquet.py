"""What pandas adds to a Parquet file: an index among the columns, and types of its own."""

import io
import json
import re
from contextlib import suppress
from typing import Any

import polars as pl

#: pandas counts its periods from 1970, as numpy does these units.
_UNITS: dict[str, Any] = {"Y": "Y", "A": "Y", "M": "M", "D": "D"}
_UNITS |= {"h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}


def index_names(data: bytes) -> frozenset[str]:
    """The columns that hold a data frame's index. A plain range is described, but not stored."""
    with suppress(KeyError, TypeError, ValueError):  # pandas did not write the file
        levels = json.loads(pl.read_parquet_metadata(io.BytesIO(data))["pandas"])["index_columns"]
        return frozenset(level for level in levels if isinstance(level, str))
    return frozenset()


def printable(cells: pl.Series) -> pl.Series:
    """Periods as text, such as 2001Q3 or 2001-07, and times at a fixed offset as UTC."""
    kind = cells.dtype
    if isinstance(kind, pl.Datetime) and (kind.time_zone or "").startswith(("+", "-")):
        return cells.to_physical().cast(pl.Datetime(kind.time_unit, "UTC"))
    if not isinstance(kind, pl.Extension) or kind.ext_name() != "pandas.period":
        return cells
    found = re.search(r'"freq": *"\d*([A-Za-z]+)', kind.ext_metadata() or "")
    frequency, counts = found[1] if found else "", cells.ext.storage()
    if frequency == "Q":
        text = (counts // 4 + 1970).cast(pl.String) + "Q" + (counts % 4 + 1).cast(pl.String)
    elif frequency in _UNITS:
        dates = counts.fill_null(0).to_numpy().astype(f"datetime64[{_UNITS[frequency]}]")
        text = pl.Series(dates.astype(str)).set(counts.is_null(), None)
    else:
        return cells
    return text.alias(cells.name)
