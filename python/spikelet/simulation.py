"""Runs a model, whole or step by step."""

import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

from . import _core
from ._arrays import check_plain
from .errors import DiagnosisWarning, UsageError
from .model import FilePath, Model, to_core
from .results import Results

Engine = Literal["auto", "gpu", "cpu", "reference"]
Progress = bool | Callable[[int, int], object] | None


class Position(NamedTuple):
    """The step that comes next. Each part counts from 0 within the one before."""

    phase: int
    episode: int
    step: int


def progress_bar(progress: bool | None, **settings: Any) -> "tqdm[Any]":
    """By default it shows after a second, on a terminal or in a notebook."""
    is_shown = "ipykernel" in sys.modules or sys.stderr is not None and sys.stderr.isatty()
    return tqdm(disable=not (is_shown if progress is None else progress), delay=0 if progress else 1, **settings)


def warn(results: Results, depth: int = 1) -> Results:
    """`depth` counts the package's calls between the user's line and this one."""
    for finding in results.summary["diagnosis"]:
        if not finding["expected"]:
            text = f"{finding['symptom']}: {finding['message']}. {finding['advice']}"
            warnings.warn(text, DiagnosisWarning, stacklevel=2 + depth)
    return results


class Simulation:
    """A model on an engine, at some step of its run.

    Arrays that it returns have a first axis of trials. In those that it takes, one trial's worth serves all trials.
    """

    def __init__(
        self,
        model: Model | FilePath,
        *,
        engine: Engine = "auto",
        set: Mapping[str, Any] | None = None,
        out: FilePath | None = None,
        resume: FilePath | None = None,
        threads: int | None = None,
        adapter: str | None = None,
        schedule: str | None = None,
    ) -> None:
        if out is not None and resume is not None:
            raise UsageError("a resumed run goes on in its own folder; leave `out` out")
        # The results read their files later, perhaps from another working folder.
        out, resume = (None if path is None else Path(path).absolute() for path in (out, resume))
        settings = {"engine": engine, "threads": threads, "adapter": adapter, "schedule": schedule, "out": out}
        settings |= {"auto_adapter": None, "trials": None, "resume": resume}
        self._core = _core.Simulation(to_core(model, set or {}), settings)
        _, cautions = self._core.backend() or ("", [])
        for caution in cautions:
            warnings.warn(caution, RuntimeWarning, stacklevel=2)

    @property
    def trials(self) -> int:
        """The number of trials, counting those of every sweep point."""
        return self._core.trials

    @property
    def position(self) -> Position:
        return Position(*self._core.position())

    @property
    def remaining_steps(self) -> int:
        return self._core.remaining_steps()

    def step(self, steps: int = 1) -> None:
        """Takes steps, across episodes and phases. How a run is cut into calls does not change its results."""
        self._core.advance(steps)

    def run(self, progress: Progress = None) -> Results:
        """Takes the remaining steps and finishes. After Ctrl-C, another call goes on.

        `progress` turns the bar on or off, or is called with the steps done and those in all.
        """
        return warn(self._finish(progress))

    def _finish(self, progress: Progress) -> Results:
        if callable(progress):
            self._core.advance(None, progress)
            progress(self._core.steps, self._core.steps)
        else:
            steps = self.remaining_steps
            with progress_bar(progress, total=steps, unit="step", unit_scale=True) as bar:
                self._core.advance(None, lambda done, total: bar.update(done - (total - steps) - bar.n))
                bar.update(steps - bar.n)
        return Results(self._core.finish())

    def feed(self, input: str, values: ArrayLike) -> None:
        """Gives an input with `feed` its spike counts for the next step, or its values (a reward too) from now on."""
        check_plain(values)
        self._core.feed(input, values)

    def spikes(self, population: str) -> NDArray[np.bool_]:
        """Whether each neuron fired in the last step."""
        return self._core.spikes(population)

    def state(self, variable: str) -> NDArray[np.float32]:
        """A variable such as `"out.v"`, as the last step left it."""
        return self._core.state(variable)

    def set_state(self, variable: str, values: ArrayLike) -> None:
        """Sets a variable for the next step. Between episodes, the reset runs first."""
        check_plain(values)
        self._core.set_state(variable, values)

    def parameter(self, name: str) -> NDArray[np.float64]:
        """A parameter or an initial value such as `"out.tau_m"`, as drawn or swept, before any phase changes it."""
        return self._core.parameter(name)

    def weights(self, projection: str) -> NDArray[np.float32]:
        """The present weights: (trial, source, target) between all pairs, and else (trial, synapse)."""
        return self._core.weights(projection)

    def set_weights(self, projection: str, weights: ArrayLike) -> None:
        """Replaces the weights. Those of a plastic projection must lie within its bounds."""
        check_plain(weights)
        self._core.set_weights(projection, weights)

    def synapses(self, projection: str) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """The source and target of each weight, and its delay in steps."""
        return self._core.synapses(projection)

    def checkpoint(self) -> None:
        """Saves the run in its `out` folder, as it does by itself every five minutes and on Ctrl-C."""
        self._core.checkpoint()

    def snapshot(self) -> _core.Snapshot:
        """Copies the state, the weights, the spikes in flight and the recordings so far."""
        return self._core.snapshot()

    def restore(self, snapshot: _core.Snapshot) -> None:
        """Goes to a snapshot of this simulation. The same calls then give the same bits."""
        self._core.restore(snapshot)

    def __repr__(self) -> str:
        backend = self._core.backend()
        return f"<Simulation of {self.trials} trials" + (f" on {backend[0]}>" if backend else ">")


def run(
    model: Model | FilePath,
    *,
    engine: Engine = "auto",
    set: Mapping[str, Any] | None = None,
    out: FilePath | None = None,
    progress: Progress = None,
    threads: int | None = None,
    adapter: str | None = None,
    schedule: str | None = None,
) -> Results:
    """Runs a model or a model file.

    `set` replaces dotted keys, as in `{"populations.out.size": 1600}`. With `out`, an empty or new folder, the
    recordings go there as the run goes, and take no memory.
    """
    simulation = Simulation(model, engine=engine, set=set, out=out, threads=threads, adapter=adapter, schedule=schedule)
    return _run_once(simulation, progress)


def resume(folder: FilePath, model: Model | None = None, *, progress: Progress = None, **settings: Any) -> Results:
    """Goes on with the run that stopped in a folder. Give the `model` if it holds arrays, which the folder lacks."""
    return _run_once(Simulation(model or Path(folder, "model.toml"), resume=folder, **settings), progress)


def _run_once(simulation: Simulation, progress: Progress) -> Results:
    try:
        return warn(simulation._finish(progress), depth=2)
    finally:
        # A traceback would keep it, and with it the lock on its folder.
        del simulation._core


def check(model: Model | FilePath, *, set: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Checks a model without running it. Returns its `network`, `phases`, `memory`, `backend` and `diagnosis`."""
    return to_core(model, set or {}).outline()
