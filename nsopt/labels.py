"""Masks and row labels, which `numpy.asarray` would drop without a word."""

from itertools import chain
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LISTS = list, tuple
_MOST_DIMENSIONS = 64  # numpy's limit, which also ends the search in a list that holds itself


def with_mask(values: Any) -> NDArray[Any]:
    """As `numpy.asarray`, but a masked array if `values` is one, yields one or lists any."""
    if isinstance(values, _LISTS):
        return _from_lists(values)
    if _is_lazy(values):
        values = values.compute()
    array = np.asanyarray(values)
    if type(array) is np.ndarray or isinstance(array, np.ma.MaskedArray):
        return array
    mask = np.ma.getmask(array)  # astropy's masked arrays are not numpy's
    return np.asarray(array) if mask is np.ma.nomask else np.ma.array(np.asarray(array), mask=mask)


def _is_lazy(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")  # pandas is slow to deny an attribute


def _from_lists(items: Any) -> NDArray[Any]:
    """Flatten the lists level by level, and look for masks among what they hold."""
    shape, rows = [len(items)], [items]
    while len(shape) < _MOST_DIMENSIONS:
        if _hold_floats(rows):
            return np.fromiter(chain.from_iterable(rows), float, prod(shape)).reshape(shape)
        items = rows[0] if len(rows) == 1 else list(chain.from_iterable(rows))
        types = set(map(type, items))
        are_lists = all(issubclass(each, _LISTS) for each in types)
        if not are_lists or len(lengths := set(map(len, items))) != 1:
            break
        shape, rows = [*shape, *lengths], items
    else:
        raise ValueError("its lists are nested too deeply")
    if any(issubclass(each, (np.ma.MaskedArray, *_LISTS)) for each in types):
        array: NDArray[Any] = np.ma.stack([with_mask(item) for item in items])
    else:
        array = np.asarray(items)
    return array.reshape(*shape, *array.shape[1:])


def _hold_floats(rows: list[Any]) -> bool:
    """Any array or masked entry changes the sum's type, and adding is far quicker than asking."""
    try:
        return type(rows[0][0]) is float and type(sum(chain.from_iterable(rows))) is float
    except (IndexError, OverflowError, TypeError, ValueError):
        return False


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
        return values.index.compute() if _is_lazy(values) else values.index
    if hasattr(values, "indexes") and values.ndim:
        return values.indexes.get(values.dims[0])
    return None
