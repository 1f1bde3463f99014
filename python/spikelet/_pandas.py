"""Results as tidy data frames."""

import numpy as np
import pandas as pd

from .results import Results

VALUES = {"weights": "weight", "weight_history": "weight", "counts": "count", "rates": "rate", "delays": "delay"}


def frame(results: Results, name: str | None) -> pd.DataFrame:
    summary = results.summary
    table = _trials(results) if name is None else _recording(results, name)
    if "trial" in table:
        for parameter, values in summary.get("sweep", {}).items():
            table[parameter] = np.asarray(values)[table["trial"]]
    return table


def _trials(results: Results) -> pd.DataFrame:
    return pd.DataFrame({"trial": np.arange(results.summary["trials"]), **dict(results._core.trial_statistics())})


def _recording(results: Results, name: str) -> pd.DataFrame:
    array, axes = np.asarray(results[name]), results.axes(name)
    owner, _, kind = name.partition(".")
    if axes[0] == "spike":
        table = pd.DataFrame(array.astype(np.int64), columns=["trial", "episode", "step", "neuron"])
        return table.assign(time=table["step"] * results.summary["dt"])
    if axes[-1] == "end":
        return pd.DataFrame(array.astype(np.int64), columns=["pre", "post"])
    index = pd.MultiIndex.from_product([results.coordinates(name, axis) for axis in axes], names=axes)
    table = index.to_frame(index=False)
    if "synapse" in axes:
        table[["source", "target"]] = results[f"{owner}.edges"][table["synapse"]].astype(np.int64)
    names = results.summary.get("classes") if kind in ("predictions", "classes", "readout.labels") else None
    values = pd.Categorical.from_codes(array.ravel(), names) if names else array.ravel()
    table["value" if kind in table else VALUES.get(kind, kind)] = values
    return table
