"""The shape of a graph, as import and export both read it."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import nir
import numpy as np
from numpy.typing import NDArray

from .._arrays import to_numpy
from ..errors import ModelError, UsageError

Edge = tuple[str, str]


def refuse(name: str, node: Any, reason: str) -> ModelError:
    return ModelError(f"the NIR node `{name}` ({type(node).__name__}) {reason}", name)


def check_option(name: str, value: object, *choices: str | None) -> None:
    if value not in choices:
        raise UsageError(f"`{name}` is {value!r}; choose from {', '.join(map(repr, choices))}")


def _plain(node: Any) -> Any:
    """A graph that comes straight from a framework may hold its tensors."""
    node = copy(node)
    vars(node).update({key: to_numpy(value) for key, value in vars(node).items() if hasattr(value, "detach")})
    return node


def camera_order(width: int, height: int) -> NDArray[np.int64]:
    """NIR's number for each of a camera's channels: it goes by polarity, row and column, and Spikelet ends in polarity."""
    return np.arange(2 * height * width).reshape(2, height, width).transpose(1, 2, 0).ravel()


def flatten(graph: nir.NIRGraph, prefix: str = "") -> tuple[dict[str, Any], list[Edge]]:
    """The nodes and edges, with those of nested graphs in their place. Their inner ports become `None`."""
    nodes: dict[str, Any] = {}
    edges: list[Edge] = []
    for name, node in graph.nodes.items():
        if isinstance(node, nir.NIRGraph):
            inner_nodes, inner_edges = flatten(node, f"{prefix}{name}.")
            nodes |= inner_nodes
            edges += inner_edges
        else:
            nodes[prefix + name] = None if prefix and isinstance(node, nir.Input | nir.Output) else _plain(node)

    def port(name: str, kind: type) -> str:
        if not isinstance(node := graph.nodes.get(name), nir.NIRGraph):
            return prefix + name
        ports = [inner for inner, candidate in node.nodes.items() if isinstance(candidate, kind)]
        if len(ports) != 1:
            raise refuse(prefix + name, node, f"has {len(ports)} {kind.__name__} nodes, and the edge names none")
        return f"{prefix}{name}.{ports[0]}"

    return nodes, edges + [(port(source, nir.Output), port(target, nir.Input)) for source, target in graph.edges]


def feedback(inputs: Iterable[str], edges: Iterable[Edge], instant: Iterable[Edge]) -> set[Edge]:
    """The edges that close a loop of `instant` edges, which have no delay. They carry the spikes of the step before.

    Which edge closes a loop depends on where a walk from the inputs along all `edges` enters it.
    """
    reached, _ = _walk(sorted(inputs), edges)
    return _walk(reached, instant)[1]


def _walk(starts: list[str], edges: Iterable[Edge]) -> tuple[list[str], set[Edge]]:
    """Goes depth first. Returns the nodes as it meets them, and the edges that lead back onto its path."""
    ordered, closing, seen = sorted(set(edges)), set(), []

    def visit(path: list[str]) -> None:
        seen.append(path[-1])
        for target in (target for source, target in ordered if source == path[-1]):
            if target in path:
                closing.add((path[-1], target))
            elif target not in seen:
                visit([*path, target])

    for start in [*starts, *(source for source, _ in ordered)]:
        if start not in seen:
            visit([start])
    return seen, closing
