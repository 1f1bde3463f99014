"""What a finished run gives."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _core
from .errors import UsageError

if TYPE_CHECKING:
    import neo
    import pandas

ENDS = ("source", "target")


class Results(Mapping[str, NDArray[Any]]):
    """The recorded arrays by name, such as `"out.spikes"`. They are read-only."""

    def __init__(self, core: _core.Results) -> None:
        self._core = core

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Opens the folder of a run."""
        return cls(_core.Results.load(Path(folder).absolute()))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        return self._core.summary

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes what the command writes, to an empty or new folder."""
        self._core.save(folder)

    def report(self, path: str | os.PathLike[str] = "report.html") -> None:
        """Writes the page that `spikelet report` writes."""
        self._core.report(path)

    def to_pandas(self, name: str | None = None) -> "pandas.DataFrame":
        """A recording with a row for each number or spike, or with no name a row for each trial."""
        from ._pandas import frame

        return frame(self, name)

    def to_neo(self, units: Mapping[str, str] | None = None) -> "neo.Block":
        """A segment for each trial and episode, with its spike trains and state. `units` is like `{"out.v": "mV"}`."""
        from ._neo import block

        return block(self, units or {})

    def axes(self, name: str) -> tuple[str, ...]:
        """The names of a recording's axes."""
        _ = self[name]
        return tuple(self.summary["axes"][name])

    def coordinates(self, name: str, axis: str) -> NDArray[Any]:
        """What each place along an axis stands for: a time in ms, a neuron's number, or else the place itself.

        State is recorded at the end of a step. The time of a count or a rate is the start of its window.
        """
        places = np.arange(self[name].shape[self.axes(name).index(axis)])
        if axis == "time":
            return (places * self.summary["steps_per_row"][name] + self._is_state(name)) * self.summary["dt"]
        if axis in ENDS:
            projection = self.summary["network"]["projections"][name.partition(".")[0]]
            return places + int(projection.get("first", (0, 0))[ENDS.index(axis)])
        return self[f"{name}.neurons"] if axis == "neuron" and f"{name}.neurons" in self else places

    def _is_state(self, name: str) -> bool:
        return self.axes(name)[2:] == ("time", "neuron") and not name.endswith(".counts")

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> NDArray[Any]:
        try:
            found = self._core.recording(name)
        except UsageError as unknown:
            raise KeyError(str(unknown)) from None
        return np.load(found, mmap_mode="r") if isinstance(found, Path) else found

    @cached_property
    def _names(self) -> dict[str, None]:
        return dict.fromkeys(self._core.names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        summary = self.summary
        lines = [f"Results of {summary['trials']} trials on {summary['engine']}, in {summary['loop_seconds']:.3g} s"]
        lines += [f"  rate      {name}: {rate:.2f} Hz" for name, rate in summary["rates_hz"].items()]
        lines += [f"  accuracy  {summary['accuracy']:.2%}"] if "accuracy" in summary else []
        lines += [f"  array     {name}: {array.dtype} {array.shape}" for name, array in self.items()]
        lines += [f"  finding   {finding['message']}" for finding in summary["diagnosis"]]
        return "\n".join([*lines, f"  digest    {summary['digest']}"])
