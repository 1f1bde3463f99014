"""A model file as dotted keys, each of which is struck off when it is taken."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class Keys:
    def __init__(self, path: Path) -> None:
        self.left = dict(flattened(tomllib.loads(path.read_text())))

    def has(self, name: str) -> bool:
        """Whether there is such a key, or a table of that name."""
        return any(f"{key}.".startswith(f"{name}.") for key in self.left)

    def take(self, key: str, default: Any = None) -> Any:
        return self.left.pop(key, default)

    def take_if(self, key: str, value: Any) -> bool:
        """Any other value is left untaken."""
        matches = self.left.get(key) == value
        if matches:
            del self.left[key]
        return matches

    def take_table(self, name: str) -> dict[str, Any]:
        inside = [key for key in self.left if key.startswith(f"{name}.")]
        return {key.removeprefix(f"{name}."): self.take(key) for key in inside}
