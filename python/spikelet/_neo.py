"""Results as Neo's objects, which Elephant analyses."""

from collections.abc import Iterator, Mapping
from typing import Any

import neo
import numpy as np
import quantities as pq
from numpy.typing import NDArray

from .errors import UsageError
from .results import Results


def block(results: Results, units: Mapping[str, str]) -> neo.Block:
    _check_units(results, units)
    summary, whole = results.summary, neo.Block(digest=results.summary["digest"])
    recorded = [phase for phase in summary["phases"] if phase["first_recorded_episode"] is not None]
    phases = [phase for phase in recorded for _ in range(phase["episodes"])]
    spikes = {name: _by_episode(results[name], len(phases)) for name in results if results.axes(name)[0] == "spike"}
    for trial in range(summary["trials"]):
        swept = {parameter: values[trial] for parameter, values in summary.get("sweep", {}).items()}
        for episode, phase in enumerate(phases):
            segment = neo.Segment(trial=trial, episode=episode, phase=phase["name"], **swept)
            for name, rows in spikes.items():
                segment.spiketrains.extend(list(_trains(results, name, next(rows), phase["steps"])))
            for name in filter(lambda name: results.axes(name)[1:3] == ("episode", "time"), results):
                segment.analogsignals.append(_signal(results, name, (trial, episode), units))
            whole.segments.append(segment)
    return whole


def _check_units(results: Results, units: Mapping[str, str]) -> None:
    """Rates and counts have units of their own, which another label would falsify."""
    variables = [name for name in results if results._is_state(name)]
    for name, unit in units.items():
        if unit == "Hz" and name.endswith(".rates") and name in results:
            continue
        if name not in variables:
            raise UsageError(f"`units` names `{name}`, but the recorded state variables are {variables}")
        try:
            pq.Quantity(1, unit)
        except (LookupError, SyntaxError, TypeError) as cause:
            raise UsageError(f"`units` gives `{name}` the unit {unit!r}, which Neo does not know") from cause


def _by_episode(spikes: NDArray[np.uint32], episodes: int) -> Iterator[NDArray[np.uint32]]:
    numbers, number = spikes[:, 0].astype(np.int64) * episodes + spikes[:, 1], 0
    while True:
        yield spikes[slice(*np.searchsorted(numbers, [number, number + 1]))]
        number += 1


def _trains(results: Results, name: str, rows: NDArray[np.uint32], steps: int) -> Iterator[neo.SpikeTrain]:
    population, dt = name.partition(".")[0], results.summary["dt"]
    rows = rows[np.argsort(rows[:, 3], kind="stable")]
    for neuron in results.get(f"{name}.neurons", range(results.summary["network"]["populations"][population]["size"])):
        times = rows[slice(*np.searchsorted(rows[:, 3], [neuron, neuron + 1])), 2] * dt
        yield neo.SpikeTrain(times, units="ms", t_stop=steps * dt, population=population, neuron=int(neuron))


def _signal(results: Results, name: str, at: tuple[int, int], units: Mapping[str, str]) -> neo.AnalogSignal:
    has_neurons = "neuron" in results.axes(name)
    notes: dict[str, Any] = {"neuron": np.array(results.coordinates(name, "neuron"))} if has_neurons else {}
    return neo.AnalogSignal(
        np.array(results[name][at]),
        units=units.get(name, "dimensionless" if has_neurons else "Hz"),
        sampling_period=results.summary["steps_per_row"][name] * results.summary["dt"] * pq.ms,
        t_start=results.coordinates(name, "time")[0] * pq.ms,
        name=name,
        array_annotations=notes,
    )
