"""Builds a model in code. Its `table` has the keys of a model file, with arrays wherever that names a file."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np

from . import _core
from ._arrays import copied, headed, is_array
from ._files import Packer
from .errors import ModelError, UsageError
from .settings import Table

FilePath = str | os.PathLike[str]
POPULATION_KEYS = {
    *("shape", "preset", "params", "init", "method", "reset", "refractory"),
    *("winner_take_all", "winners", "keep", "silenced"),
}


class Part(str):
    """The name of an input, a population or a projection. `part[0:80]` names a slice, and `part / "v"` a variable."""

    def __getitem__(self, neurons: Any) -> "Part":
        if isinstance(neurons, Integral):
            neurons = slice(int(neurons), int(neurons) + 1)
        if (
            not isinstance(neurons, slice)
            or neurons.step not in (None, 1)
            or min(neurons.start or 0, neurons.stop or 0) < 0
        ):
            raise UsageError("give one neuron or a slice with no step, counted from 0")
        return Part(f"{self}[{neurons.start or 0}:{'' if neurons.stop is None else neurons.stop}]")

    def __truediv__(self, name: str) -> str:
        return f"{self}.{name}"


def whole(part: str) -> str:
    """The name without its slice."""
    return part.partition("[")[0].rstrip()


class Model:
    """A network and the experiment to run on it. Times are in ms and rates in Hz.

    It takes the top-level keys of a model file. All keys are checked when it is run.
    """

    def __init__(self, *, dt: float, duration: float, folder: FilePath = "", **keys: Any) -> None:
        self.table: Table = {"dt": dt, "duration": duration, **_own("", keys)}
        #: Where relative paths start.
        self.folder = Path(folder)

    @classmethod
    def load(cls, path: FilePath, set: Mapping[str, Any] | None = None) -> Self:
        """Reads a model file. `set` replaces keys, as in `{"populations.out.size": 1600}`."""
        model = cls(**tomllib.loads(to_core(path, {}).source))
        return model.replace(set) if set else model

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """Reads the text of a model file."""
        return cls(**tomllib.loads(_core.Model.parse(text, "", []).source))

    def replace(self, keys: Mapping[str, Any]) -> Self:
        """A copy with some dotted keys replaced."""
        packer = Packer()
        text = _core.toml_document(packer.plain(self.table))
        source = _core.Model.parse(text, self.folder, _assignments(packer, keys)).source
        return type(self)(**packer.unpack(tomllib.loads(source)))

    def to_toml(self) -> str:
        """The text of a model file. A model that holds arrays needs `save`."""
        packer = Packer()
        text = _core.toml_document(packer.plain(self.table))
        if packer.files:
            raise UsageError("the model holds arrays, which need files of their own; use `save`")
        return text

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Writes a model file, and its arrays in a folder beside it: `net.toml` and `net.data/`."""
        path = Path(path)
        home = path.absolute().parent.resolve()

        def relocate(_: object, name: str) -> str:
            return (
                name if os.path.isabs(name) else Path(os.path.relpath((self.folder / name).resolve(), home)).as_posix()
            )

        packer = Packer(relocate, folder=f"{path.stem}.data/")
        text = _core.toml_document(packer.plain(self.table))
        _core.Model.parse(text, home, [])
        if path.exists() and not overwrite:
            raise UsageError(f"{path} exists; choose another name, or pass `overwrite=True`")
        for name, contents in (packer.files | {path.name: text.encode()}).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            draft = home / f"{name}.unfinished"
            draft.write_bytes(contents)
            draft.replace(home / name)

    def input(self, name: str, size: int, **keys: Any) -> Part:
        """Adds an input with one source of data, such as `poisson=20.0`, `spikes=table` or `images=array`."""
        return self._add("inputs", name, {"size": size, **keys})

    def population(self, name: str, size: int, model: str | None = None, **keys: Any) -> Part:
        """Adds neurons, by default `lif`. Keys that a population does not have are its model's parameters."""
        own = {key: keys.pop(key) for key in list(keys) if key in POPULATION_KEYS}
        params = {**own.pop("params", {}), **keys} or None
        return self._add("populations", name, {"size": size, "model": model, "params": params, **own})

    def connect(self, source: str, target: str, connect: Any = None, *, name: str | None = None, **keys: Any) -> Part:
        """Adds a projection, by default between all pairs and named `SOURCE_TARGET`.

        `connect` is a name such as `"one_to_one"`, a dict such as `{"probability": 0.1}`, columns `pre`, `post`,
        `weight` and `delay`, or a SciPy matrix with a row for each source.
        """
        name = name or "_".join(map(whole, (source, target)))
        if hasattr(connect, "tocoo") or is_array(connect):
            connect = self._edges(f"projections.{name}.connect", connect, source, target)
        return self._add("projections", name, {"from": str(source), "to": str(target), "connect": connect, **keys})

    def _edges(self, key: str, matrix: Any, *ends: str) -> Any:
        groups, neurons = self.table.get("inputs", {}) | self.table.get("populations", {}), []
        for group, part in ((whole(end), end.rstrip("]").partition("[")[2]) for end in ends):
            if group not in groups:
                raise ModelError(f"{key}: add `{group}` before its projections", key)
            neurons.append(range(groups[group]["size"])[slice(*(int(x) if x else None for x in part.split(":")))])
        shape, is_sparse = tuple(map(len, neurons)), hasattr(matrix, "tocoo")
        if is_sparse and matrix.shape != shape:
            raise ModelError(f"{key}: the matrix is {matrix.shape}, for {shape[0]} sources and {shape[1]} targets", key)
        if is_sparse:
            listed = matrix.tocoo()
            columns = {"pre": listed.row + neurons[0].start, "post": listed.col + neurons[1].start}
            return columns | ({} if matrix.dtype == bool else {"weight": listed.data})
        if not hasattr(matrix, "columns") and (matrix.shape == shape or np.asarray(matrix).dtype == bool):
            raise ModelError(
                f"{key}: give a matrix as a SciPy sparse one or as `weight`, and edges as named columns", key
            )
        return matrix

    def neuron_model(self, name: str, **keys: Any) -> Part:
        """Defines a kind of neuron by its `params`, `state`, `equations`, `threshold` and `reset`."""
        return self._add("models", name, keys)

    def learning_rule(self, name: str, **keys: Any) -> Part:
        """Defines a rule by its `params`, `source_traces`, `target_traces`, `up` and `down`."""
        return self._add("rules", name, keys)

    def phase(self, name: str, **keys: Any) -> None:
        """Adds a stretch of episodes after the others."""
        keys |= {"labels": headed(keys["labels"])} if "labels" in keys else {}
        self.table.setdefault("phases", []).append({"name": name, **_own(f"phases.{name}", keys)})

    def sweep(self, parameter: str, values: Iterable[float] | Table) -> None:
        """Runs `trials` trials for each value of a parameter such as `"out.tau_m"`. Several sweeps make a grid."""
        self.table.setdefault("sweep", {})[parameter] = values if isinstance(values, dict) else list(values)

    def readout(self, population: str, labels: Any = None, classifier: str | Table | None = None) -> None:
        """Classifies the samples by a population's spikes, in the phases that have a `readout`."""
        self.table["readout"] = {
            "population": population,
            "labels": _own("readout.labels", headed(labels)),
            "classifier": classifier,
        }

    def record(self, *, statistics: bool | None = None, **entries: str | Table | list[Any]) -> None:
        """Adds to the `spikes`, `counts`, `rates`, `state` or `weights` that are recorded, or to their `phases`."""
        record = self.table.setdefault("record", {})
        if statistics is not None:
            record["statistics"] = statistics
        for kind, entry in entries.items():
            record.setdefault(kind, []).extend([entry] if isinstance(entry, str | dict) else entry)

    def _add(self, table: str, name: str, keys: Table) -> Part:
        if name in self.table.setdefault(table, {}):
            raise ModelError(f"{table}.{name}: the name is taken; give another `name`", f"{table}.{name}")
        self.table[table][str(name)] = _own(f"{table}.{name}", keys)
        return Part(name)

    def __repr__(self) -> str:
        table = self.table
        lines = [f"Model(dt={table['dt']}, duration={table['duration']}, trials={table.get('trials') or 1})"]
        for name, keys in table.get("inputs", {}).items():
            lines.append(f"  input       {name}: {keys.get('size')} channels")
        for name, keys in table.get("populations", {}).items():
            lines.append(f"  population  {name}: {keys.get('size')} {keys.get('model') or 'lif'}")
        for name, keys in table.get("projections", {}).items():
            rule = f", {keys['plasticity'].get('rule')}" if keys.get("plasticity") else ""
            lines.append(f"  projection  {name}: {keys.get('from')} -> {keys.get('to')}{rule}")
        return "\n".join(lines + [f"  phase       {phase.get('name')}" for phase in table.get("phases", [])])


def _own(key: str, value: Any) -> Any:
    try:
        return copied(value)
    except ValueError as cause:
        raise ModelError(f"{key}: {cause}", key) from cause


def _assignments(packer: Packer, keys: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_core.toml_value(packer.plain(value, tuple(key.split('.'))))}" for key, value in keys.items()]


def to_core(model: Model | FilePath, keys: Mapping[str, Any]) -> _core.Model:
    packer = Packer()
    if isinstance(model, Model):
        text = _core.toml_document(packer.plain(model.table))
        core = _core.Model.parse(text, model.folder, _assignments(packer, keys))
    else:
        core = _core.Model.load(model, _assignments(packer, keys))
    core.attach(packer.files)
    return core
