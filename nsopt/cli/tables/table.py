"""A table's rows of data, read as numbers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nsopt.cli.options import Reading
from nsopt.cli.tables import faults, numerals
from nsopt.cli.tables.faults import Mask, Rows, StrayText
from nsopt.cli.tables.header import Header
from nsopt.validation import Array

_SAMPLE = 100  # cells, which usually show the decimal mark
_BATCH = 500_000  # cells that are read together, since every call of polars has a fixed cost


@dataclass(frozen=True)
class Numbers:
    """The chosen columns of the rows that are complete.

    Attributes:
        rows: Each row's number in the file.
        skipped: The numbers of the rows that `--skip-missing` left out.
    """

    values: Array
    weights: Array | None
    labels: pl.Series | None
    rows: Rows
    skipped: list[int]

    def groups(self, ignore_case: bool = False) -> dict[str, Rows | slice]:
        """Where each label's rows are, in order of appearance. With no labels, all have "".

        Labels that `ignore_case` joins go by the spelling that comes first.
        """
        if self.labels is None:
            return {"": slice(None)}
        frame = pl.DataFrame({"label": self.labels}).with_row_index()
        if ignore_case:
            first: dict[str, str] = {}
            labels = self.labels.unique(maintain_order=True)
            spellings = [first.setdefault(label.casefold(), label) for label in labels]
            frame = frame.with_columns(pl.col("label").replace(labels, spellings))
        grouped = frame.group_by("label", maintain_order=True).agg("index")
        faults.report_similar(grouped["label"])
        return {label: np.array(indices) for label, indices in grouped.iter_rows()}


class Table:
    """The cells below the header, and each row's number in the file."""

    def __init__(
        self,
        columns: list[tuple[str, pl.Series]],
        rows: Rows,
        reading: Reading,
        separator: str | None,
        index: frozenset[str],
    ) -> None:
        names = [name or f"column {int(cells.name) + 1}" for name, cells in columns]
        self.header = Header(names, set(names) - {name for name, _ in columns}, index)
        self._cells = dict(zip(names, (cells for _, cells in columns), strict=True))
        self._rows, self._reading, self.separator = rows, reading, separator

    def text(self, name: str) -> pl.Series:
        cells = self._cells[name]
        kind = cells.dtype
        if not (kind.is_nested() or kind in (pl.Binary, pl.Duration)):
            with suppress(pl.exceptions.PolarsError):
                return cells.cast(pl.String)
        described = kind.ext_name() if isinstance(kind, pl.Extension) else kind
        raise ValueError(
            f"Column {name!r} holds {described}. Leave it out with --ignore, or save it as text."
        )

    def numbers(
        self,
        names: list[str],
        weight: str | None = None,
        label: str | None = None,
        can_ignore: bool = True,
    ) -> Numbers:
        """Read the columns, or raise an error that names every column at fault."""
        wanted = names if weight is None else [*names, weight]
        values = np.empty((len(self._rows), len(wanted)), order="F")
        width = max(_BATCH // len(values), 1)

        def fill(first: int) -> None:
            values[:, first : first + width] = self._read(wanted[first : first + width]).T

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            list(pool.map(fill, range(0, len(wanted), width)))
        if self._reading.rows is None:
            texts = [cells[-1] or "" for cells in self._cells.values() if cells.dtype == pl.String]
            values = values[: len(values) - faults.ends_in_totals(values, texts, self._rows)]
        rows = self._rows[: len(values)]

        gaps = dict(zip(wanted, ~np.isfinite(values.T), strict=True))
        strays = (self._stray_text(name, gap) for name, gap in gaps.items() if gap.any())
        faults.refuse_text(list(filter(None, strays)), int(rows[0]), can_ignore)
        labels = None
        if label is not None:
            labels = self._labels(label)[: len(rows)]
            gaps[label] = (labels == "").to_numpy()
        complete = faults.complete_rows(gaps, rows, self._reading.skip_missing, can_ignore)
        values = values if complete.all() else values[complete]
        if weight is not None:
            faults.check_weights(weight, values[:, -1], rows[complete])
        return Numbers(
            values=values[:, : len(names)],
            weights=None if weight is None else values[:, -1],
            labels=None if labels is None else labels.filter(complete),
            rows=rows[complete],
            skipped=rows[~complete].tolist(),
        )

    def _labels(self, name: str) -> pl.Series:
        """Labels that look the same are the same, however their spaces and accents are coded."""
        text = self.text(name).fill_null("").str.normalize("NFC")
        return text.str.replace_all(r"[\s\x00\u200b\ufeff]+", " ").str.strip_chars()

    def _read(self, names: list[str]) -> Array:
        """The columns as rows of numbers, with NaN for every other cell."""
        mark = numerals.named_mark(self._reading.decimal)
        if self.separator is None:
            return np.array([self._read_typed(name, mark).to_numpy() for name in names])
        columns = [self._cells[name] for name in names]
        shown = {mark} if mark else set(numerals.evident_marks(columns, _SAMPLE))
        if len(shown) == 1 and (mark := shown.pop()):
            return numerals.parse_columns(columns, mark)
        readings = (numerals.parse_columns(columns, each) for each in ".,")
        return np.array([self._as_meant(*each) for each in zip(names, *readings, strict=True)])

    def _read_typed(self, name: str, mark: str | None) -> pl.Series:
        if self._cells[name].dtype.is_numeric():
            return self._cells[name].cast(pl.Float64)
        cells = self.text(name)
        return numerals.parse(cells, mark) if mark else numerals.parse_among_numbers(cells)

    def _as_meant(self, name: str, point: Array, comma: Array) -> Array:
        """The reading by the decimal mark that the column shows, or else that the file shows."""
        doubtful = np.flatnonzero((point != comma) & ~np.isnan(point))
        mark = numerals.better_mark(point, comma) or (self._file_mark if doubtful.size else ".")
        if mark:
            return point if mark == "." else comma
        cells, index = self._cells[name], int(doubtful[0])
        if self.separator != ";" and not any("," in cell for cell in cells[doubtful]):
            return point
        raise ValueError(
            f"Column {name!r} has {cells[index]!r} in row {self._rows[index]}, and nothing shows "
            "which mark is the decimal one. Pass --decimal point or --decimal comma."
        )

    @cached_property
    def _file_mark(self) -> str | None:
        columns = list(self._cells.values())
        marks = set(numerals.evident_marks(columns, max(_BATCH // len(columns), 1))) - {None}
        return marks.pop() if len(marks) == 1 else None

    def _stray_text(self, name: str, gap: Mask) -> StrayText | None:
        cells, indices = self.text(name), np.flatnonzero(gap)
        indices = indices[~numerals.is_missing(cells[indices]).to_numpy()]
        if not indices.size:
            return None
        return StrayText(name, self._rows[indices], cells[int(indices[0])], not gap.all())
