"""Masks and row labels, which `numpy.asarray` would drop without a word."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LISTS = list, tuple
_MOST_DIMENSIONS = 64  # numpy's limit, which also ends the search in a list that holds itself


def with_mask(values: Any) -> NDArray[Any]:
    """As `numpy.asarray`, but a masked array if `values` is one, yields one or lists any."""
    if isinstance(values, _LISTS):
        return _from_lists(values)
    if hasattr(values, "__dask_graph__"):
        values = values.compute()
    array = np.asanyarray(values)
    if isinstance(array, np.ma.MaskedArray):
        return array
    mask = np.ma.getmask(array)  # astropy's masked arrays are not numpy's
    return np.asarray(array) if mask is np.ma.nomask else np.ma.array(np.asarray(array), mask=mask)


def _from_lists(items: Any) -> NDArray[Any]:
    """numpy reads a flat list so much faster than nested ones that the search costs no time."""
    shape, types = [len(items)], set(map(type, items))
    while len(shape) < _MOST_DIMENSIONS and all(issubclass(each, _LISTS) for each in types):
        if len(lengths := set(map(len, items))) != 1:
            break
        shape += lengths
        items = list(chain.from_iterable(items))
        types = set(map(type, items))
    if any(issubclass(each, (np.ma.MaskedArray, *_LISTS)) for each in types):
        array: NDArray[Any] = np.ma.stack([with_mask(item) for item in items])
    else:
        array = np.asarray(items)
    return array.reshape(*shape, *array.shape[1:])


def check_same_rows(**arrays: Any) -> None:
    """Refuse pandas or xarray objects whose rows are labelled differently, by argument name.

    Aligning them would be a guess: a frame rebuilt from a shuffled one has a fresh index, and
    matches the shuffled targets by position, whereas sorted weights match it by label.
    """
    labelled = [(name, rows) for name in arrays if (rows := _row_labels(arrays[name])) is not None]
    for name, rows in labelled[1:]:
        first, wanted = labelled[0]
        # A difference in length has a plainer message of its own.
        if len(rows) == len(wanted) and not rows.equals(wanted):
            raise ValueError(
                f"The index of {name} differs from that of {first}. To match the rows by label, "
                f"pass {name}.loc[{first}.index], and to match them by position, {name}.to_numpy()"
            )


def _row_labels(values: Any) -> Any:
    if hasattr(values, "iloc"):
        return values.index.compute() if hasattr(values, "dask") else values.index
    if hasattr(values, "indexes") and values.ndim:
        return values.indexes.get(values.dims[0])
    return None
