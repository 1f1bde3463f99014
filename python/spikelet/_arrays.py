"""Makes plain NumPy arrays of what users hold their data in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import UsageError


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") and getattr(value, "ndim", 1) > 0


def is_columns(value: Any) -> bool:
    """Whether it is a data frame with headings, or a dict of the columns of spikes, events or edges."""
    if hasattr(value, "columns"):
        return list(value.columns) != list(range(len(value.columns)))
    names = value.keys() if isinstance(value, Mapping) else ()
    is_named = not {"time", "t", "pre"}.isdisjoint(str(name).lower() for name in names)
    return is_named and all(is_array(value[name]) or isinstance(value[name], list | tuple | range) for name in names)


def headed(labels: Any) -> Any:
    """A series keeps its name as a heading, which tells that column from the features."""
    return labels.to_frame() if hasattr(labels, "to_frame") and isinstance(labels.name, str) else labels


def to_records(columns: Any) -> NDArray[Any]:
    """A data frame or a dict of columns, as one array with a field for each."""
    arrays = {str(name): to_numpy(columns[name]) for name in getattr(columns, "columns", columns)}
    if any(array.ndim != 1 for array in arrays.values()) or len({len(array) for array in arrays.values()}) > 1:
        raise ValueError("each column needs a heading of its own, and one entry in each row")
    return np.rec.fromarrays(list(arrays.values()), [(name, array.dtype) for name, array in arrays.items()])


def check_plain(data: Any) -> None:
    """NumPy would strip units and masks in silence, also from the items of a list."""
    if type(data) is np.ndarray and data.dtype != object:
        return
    # Those of Neo and Pint, Astropy, unyt and Brian2.
    has_units = hasattr(data, "dimensionality") or any(hasattr(type(data), name) for name in ("unit", "to_ndarray"))
    if has_units or hasattr(data, "dim") and not callable(data.dim):
        raise UsageError("it has units; give plain numbers, with times in ms and rates in Hz")
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise UsageError("some entries are masked; fill them in")
    if isinstance(data, list | tuple):
        items = data
    else:
        items = np.asarray(data).ravel().tolist() if getattr(data, "dtype", None) == np.dtype(object) else []
    if not set(map(type, items)) <= {float, int, bool, str, np.float64}:
        for item in items:
            check_plain(item)


def to_numpy(data: Any) -> NDArray[Any]:
    """Refuses what would lose its meaning."""
    if is_columns(data):
        return to_records(data)
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        data = data.float() if data.is_floating_point() and data.element_size() < 4 else data
    check_plain(data)
    array = np.asarray(data)
    if array.dtype.kind in "mM":
        raise ValueError("it holds dates or durations; give plain numbers in ms")
    if array.dtype.kind in "OT" and all(isinstance(item, str) for item in array.flat):
        return np.array(array.tolist(), dtype=str)
    return array.astype(float) if array.dtype in (object, np.float16) else array


def copied(value: Any) -> Any:
    """A model's keys with arrays of its own, so that later changes to the caller's do not reach it."""
    if is_columns(value):
        return to_numpy(value)
    if is_array(value):
        return to_numpy(value).copy()
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value
