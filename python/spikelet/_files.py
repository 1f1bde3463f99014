"""Turns a model's table into plain TOML values, and its arrays into NPY files that those name."""

import io
import json
import os
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import is_array, is_columns, to_numpy, to_records
from .errors import ModelError

Key = tuple[str, ...]

# Where a model file names a file, and where it does so as { file = "..." }.
PATHS = [
    *(f"inputs/*/{kind}" for kind in ("spikes", "raster", "events", "values", "images", "features")),
    *("phases/*/data/*", "phases/*/labels", "readout/labels", "load", "load/from"),
]
VALUES = [
    *("inputs/*/poisson", "inputs/*/amplitude", "populations/*/params/*", "populations/*/init/*"),
    *("projections/*/weight", "projections/*/delay", "projections/*/connect"),
]
PATHS += [f"{value}/{form}" for value in VALUES for form in ("file", "per_trial")]


def matches(key: Key, patterns: list[str]) -> bool:
    return any(len(key) == pattern.count("/") + 1 and fnmatchcase("/".join(key), pattern) for pattern in patterns)


def npy(data: Any) -> bytes:
    file = io.BytesIO()
    np.save(file, to_numpy(data), allow_pickle=False)
    return file.getvalue()


class Packer:
    """Collects the files. `relocate` maps each path that the table names.

    In a `folder`, a name ends in a hash of the contents, so that saving again replaces nothing that is still named.
    """

    def __init__(self, relocate: Callable[[Key, str], str] = lambda _, path: path, folder: str = "") -> None:
        self.files: dict[str, bytes] = {}
        self._originals: dict[str, Any] = {}
        self.relocate, self.folder = relocate, folder

    def plain(self, value: Any, key: Key = ()) -> Any:
        try:
            return self._plain(value, key)
        except ModelError:
            raise
        except (TypeError, ValueError) as cause:
            raise ModelError(f"{'.'.join(key)}: {cause}", ".".join(key)) from cause

    def _plain(self, value: Any, key: Key) -> Any:
        is_list = isinstance(value, list | tuple | range)
        is_data = is_array(value) or is_columns(value)
        if matches(key, PATHS):
            if isinstance(value, str | os.PathLike):
                return self.relocate(key, os.fspath(value))
            if hasattr(value, "summary"):
                arrays = {f"{name}.npy": npy(value[name]) for name in value}
                return self._folder(key, value, arrays | {"summary.json": json.dumps(value.summary).encode()})
            if is_list and value and getattr(getattr(value[0], "dtype", None), "names", None):
                return self._folder(key, value, {f"{at:09}.npy": npy(events) for at, events in enumerate(value)})
            if isinstance(value, Mapping) and key != ("load",) and not is_data:
                return self._file(key, to_records(value))
            if is_data or is_list and key[-1] != "per_trial":
                return self._file(key, value)
        elif matches(key, VALUES) and (is_data or is_list and np.ndim(value) > 1):
            return {"file": self._file(key, value)}
        if isinstance(value, Mapping):
            items = ((str(name), item) for name, item in value.items() if item is not None)
            return {name: self.plain(item, (*key, name)) for name, item in items}
        if is_list:
            return [x if type(x) is float else self.plain(x, (*key, str(at))) for at, x in enumerate(value)]
        if hasattr(value, "tolist"):
            return to_numpy(value).tolist()
        if isinstance(value, str):
            return str(value)
        if isinstance(value, int | float):
            return value
        raise TypeError(f"a model cannot hold {value!r}")

    def unpack(self, value: Any) -> Any:
        """Puts the arrays back in the place of their files."""
        if isinstance(value, dict):
            return {name: self.unpack(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.unpack(item) for item in value]
        return self._originals.get(value, value) if isinstance(value, str) else value

    def _name(self, key: Key, contents: Iterable[bytes] = ()) -> str:
        # A name that is not allowed is refused later, and must not reach a path before that.
        name = ".".join("".join(c if c.isalnum() or c in "_-" else "_" for c in part) for part in key)
        if self.folder:
            return (
                f"{self.folder}{name}-{sha256(b''.join(sha256(part).digest() for part in contents)).hexdigest()[:12]}"
            )
        return name + ".all" * (len(key) == 1)

    def _file(self, key: Key, data: Any) -> str:
        array = to_numpy(data)
        contents, headings = npy(array), array.dtype.names or ()
        name = self._name(key, [contents]) + ".npy"
        self.files[name] = contents
        if key[-1] == "labels" and len(headings) == 1 and "#" not in headings[0]:
            name += f"#{headings[0]}"
        self._originals[name] = data
        return name

    def _folder(self, key: Key, whole: Any, files: Mapping[str, bytes]) -> str:
        folder = self._name(key, files.values())
        self.files |= {f"{folder}/{name}": contents for name, contents in files.items()}
        self._originals[folder] = whole
        return folder

    def carry(self, key: Key, path: Path) -> str:
        """Takes in a file or a folder from the disk, so that another machine needs neither."""
        if not path.exists():
            whole, _, part = path.name.rpartition("#")
            return f"{self.carry(key, path.with_name(whole))}#{part}" if whole else str(path)
        home = f"{self._name(key)}/{path.resolve().name}"
        files = sorted(Path(top, name) for top, _, names in os.walk(path, followlinks=True) for name in names)
        for file in files if path.is_dir() else [path]:
            self.files[Path(home, file.relative_to(path)).as_posix()] = file.read_bytes()
        return home
