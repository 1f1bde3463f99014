"""Makes plain NumPy arrays of what users hold their data in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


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


def to_numpy(data: Any) -> NDArray[Any]:
    """Refuses what would lose its meaning."""
    if is_columns(data):
        columns = {str(name): to_numpy(data[name]) for name in getattr(data, "columns", data)}
        if any(column.ndim != 1 for column in columns.values()):
            raise ValueError("each column needs a heading of its own, and one entry in each row")
        return np.rec.fromarrays(list(columns.values()), [(name, column.dtype) for name, column in columns.items()])
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        data = data.float() if data.is_floating_point() and data.element_size() < 4 else data
    if hasattr(data, "dimensionality") or hasattr(data, "dim") and not callable(data.dim):
        raise ValueError("it has units; give plain numbers, with times in ms and rates in Hz")
    if np.ma.is_masked(data):
        raise ValueError("some entries are masked; fill them in")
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
