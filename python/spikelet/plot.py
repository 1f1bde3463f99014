"""Figures with matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .errors import UsageError
from .results import Results

MOST_IN_A_LEGEND = 10


def _axes(ax: Axes | None, **labels: str) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set(**labels)
    return ax


def _filled(style: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    return defaults | style


def raster(
    results: Results,
    population: str,
    *,
    trial: int = 0,
    episode: int | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A mark for each recorded spike, of one episode or of all in a row."""
    summary, spikes = results.summary, results[f"{population}.spikes"]
    recorded = [phase for phase in summary["phases"] if phase["first_recorded_episode"] is not None]
    steps = np.repeat([phase["steps"] for phase in recorded], [phase["episodes"] for phase in recorded])
    trial, shown = range(summary["trials"])[trial], np.full(len(steps), episode is None)
    shown[episode] = True
    spikes, ends = spikes[(spikes[:, 0] == trial) & shown[spikes[:, 1]]], np.cumsum(steps * shown)
    ax, size = (
        _axes(ax, xlabel="time (ms)", ylabel=f"neuron of {population}"),
        summary["network"]["populations"][population]["size"],
    )
    style = _filled(style, marker="|", linestyle="none", markersize=np.clip(200 / size, 1, 12), color="k")
    ax.plot(((ends - steps)[spikes[:, 1]] + spikes[:, 2]) * summary["dt"], spikes[:, 3], **style)
    ax.set(xlim=(0, ends[-1] * summary["dt"]), ylim=(-0.5, size - 0.5))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def trace(
    results: Results,
    variable: str,
    *,
    neurons: Sequence[int] | None = None,
    trial: int = 0,
    episode: int = 0,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A recorded variable such as `"out.v"` over time, by default for the first ten recorded neurons."""
    recorded, times = results.coordinates(variable, "neuron").tolist(), results.coordinates(variable, "time")
    neurons = recorded[:MOST_IN_A_LEGEND] if neurons is None else neurons
    if missing := sorted(set(neurons) - set(recorded)):
        raise UsageError(f"`{variable}` was not recorded for the neurons {missing}")
    ax = _axes(ax, xlabel="time (ms)", ylabel=variable)
    for neuron in neurons:
        ax.plot(times, results[variable][trial, episode, :, recorded.index(neuron)], **_filled(style, label=neuron))
    if 1 < len(neurons) <= MOST_IN_A_LEGEND:
        ax.legend(title="neuron")
    return ax


def weights(results: Results, projection: str, *, trial: int = 0, ax: Axes | None = None, **style: Any) -> Axes:
    """The final weights by source and target, or a shared kernel's by map."""
    values = results[f"{projection}.weights"][trial]
    ax = _axes(ax, xlabel="map" if values.ndim == 4 else "target", ylabel="weight" if values.ndim == 4 else "source")
    drawn: Any
    if values.ndim == 1:
        edges = results[f"{projection}.edges"]
        drawn = ax.scatter(edges[:, 1], edges[:, 0], c=values, **_filled(style, s=4, marker="s", rasterized=True))
    else:
        if values.ndim == 2:
            rows, columns = (results.coordinates(f"{projection}.weights", axis) for axis in ("source", "target"))
            style = _filled(style, extent=(columns[0] - 0.5, columns[-1] + 0.5, rows[0] - 0.5, rows[-1] + 0.5))
        drawn = ax.imshow(values.reshape(-1, values.shape[-1]), **_filled(style, aspect="auto", origin="lower"))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    ax.figure.colorbar(drawn, ax=ax, label=f"weight of {projection}")
    return ax
