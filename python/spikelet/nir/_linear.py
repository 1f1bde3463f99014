"""The nodes with no state, as matrices. Those between two layers of neurons multiply to one projection."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, reduce
from math import prod
from operator import add
from typing import Any

import nir
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._graph import Edge, refuse

POOLS = (nir.SumPool2d, nir.AvgPool2d)


@dataclass
class Signal:
    """What a node gives out: for each source and delay in steps a matrix (output, source), and a constant."""

    shape: tuple[int, ...]
    terms: dict[tuple[str, int], sparse.csr_array]
    bias: NDArray[np.float64]

    @classmethod
    def of(cls, source: str, shape: tuple[int, ...]) -> "Signal":
        return cls(shape, {(source, 0): sparse.eye_array(prod(shape), format="csr")}, np.zeros(prod(shape)))

    def __add__(self, other: "Signal") -> "Signal":
        both = {key: self.terms[key] + other.terms[key] for key in self.terms.keys() & other.terms.keys()}
        return Signal(self.shape, self.terms | other.terms | both, self.bias + other.bias)

    def through(self, matrix: Any, shape: tuple[int, ...], bias: Any = 0.0) -> "Signal":
        matrix = sparse.csr_array(matrix, dtype=np.float64)
        return Signal(shape, {key: matrix @ term for key, term in self.terms.items()}, matrix @ self.bias + bias)


class _UnknownShape(Exception):
    """A signal comes from a layer whose own shape is still to be found."""


class Signals:
    """Follows a graph's edges back to its inputs and its layers of neurons, which have the `shapes`."""

    def __init__(
        self, nodes: dict[str, Any], edges: list[Edge], inputs: list[str], layers: list[str], dt: float
    ) -> None:
        self._nodes, self._edges, self._dt = nodes, edges, dt
        self.shapes = {name: tuple(map(int, nodes[name].output_type["output"])) for name in inputs + layers}
        self.given_to = cache(self._given_to)
        self._find_shapes([name for name in layers if not self.shapes[name]])

    def _find_shapes(self, shapeless: list[str]) -> None:
        """A layer whose parameters are single numbers has the shape of its input."""
        self._shapeless = shapeless
        for _ in range(len(shapeless)):
            for source, name in self._edges:
                if name in shapeless:
                    with suppress(_UnknownShape):
                        self.shapes[name] = self._sent_by(source, ()).shape
                        shapeless.remove(name)
        if shapeless:
            raise refuse(shapeless[0], self._nodes[shapeless[0]], "has no shape, and no input that tells it")

    def _given_to(self, name: str, path: tuple[str, ...] = ()) -> Signal:
        if name in path:
            raise refuse(name, self._nodes[name], "lies on a loop with no neurons")
        signals = [self._sent_by(source, (*path, name)) for source, target in self._edges if target == name]
        if len({len(signal.bias) for signal in signals}) != 1:
            raise refuse(name, self._nodes[name], "has no input, or inputs of different sizes")
        return reduce(add, signals)

    def _sent_by(self, name: str, path: tuple[str, ...]) -> Signal:
        if name in self._shapeless:
            raise _UnknownShape
        if name in self.shapes:
            return Signal.of(name, self.shapes[name])
        return _apply(name, self._nodes[name], self.given_to(name, path), self._dt)


def _apply(name: str, node: Any, signal: Signal, dt: float) -> Signal:
    if node is None:
        return signal
    if isinstance(node, nir.Flatten):
        return Signal(tuple(map(int, node.output_type["output"])), signal.terms, signal.bias)
    if isinstance(node, nir.Scale):
        return signal.through(sparse.diags_array(np.broadcast_to(node.scale, signal.shape).ravel()), signal.shape)
    if isinstance(node, nir.Affine | nir.Linear):
        if node.weight.ndim != 2 or node.weight.shape[1] != len(signal.bias):
            raise refuse(name, node, f"has weights of the shape {node.weight.shape} for an input of {signal.shape}")
        return signal.through(node.weight, node.weight.shape[:1], np.ravel(getattr(node, "bias", 0.0)))
    if isinstance(node, (nir.Conv1d, nir.Conv2d, *POOLS)):
        return _convolve(node, signal)
    if isinstance(node, nir.Delay):
        return _delay(name, node, signal, dt)
    raise refuse(name, node, "is of a kind that Spikelet cannot run")


def _convolve(node: Any, signal: Signal) -> Signal:
    channels, *sides = signal.shape

    def each_side(setting: Any) -> NDArray[np.int64]:
        return np.broadcast_to(setting, len(sides)).astype(np.int64)

    if isinstance(node, POOLS):
        kernel = np.ones((channels, 1, *each_side(node.kernel_size)))
        kernel /= kernel[0].size if isinstance(node, nir.AvgPool2d) else 1
        groups, dilation, bias = channels, each_side(1), None
    else:
        kernel, groups, dilation, bias = node.weight, int(node.groups), each_side(node.dilation), node.bias
    reach, stride = dilation * (np.array(kernel.shape[2:]) - 1), each_side(node.stride)
    named = {"same": reach, "valid": 0 * reach}
    padding = named[node.padding] if isinstance(node.padding, str) else 2 * each_side(node.padding)
    places = (np.array(sides) + padding - reach - 1) // stride + 1
    maps, width = kernel.shape[:2]
    taps = []
    for tap in np.ndindex(kernel.shape[2:]):
        shift = sparse.eye_array(1)
        for side, length in enumerate(sides):
            offset = tap[side] * dilation[side] - padding[side] // 2
            reads = np.arange(places[side])[:, None] * stride[side] + offset == np.arange(length)
            shift = sparse.kron(shift, sparse.csr_array(reads), format="csr")
        mixing = sparse.block_diag(list(kernel[(..., *tap)].reshape(groups, maps // groups, width)))
        taps.append(sparse.kron(mixing, shift, format="csr"))
    return signal.through(sum(taps), (maps, *map(int, places)), 0.0 if bias is None else np.repeat(bias, prod(places)))


def _delay(name: str, node: Any, signal: Signal, dt: float) -> Signal:
    exact = np.broadcast_to(node.delay, signal.shape).ravel() * 1000 / dt
    if signal.bias.any() or not np.allclose(exact, steps := np.rint(exact).astype(int), atol=0.01):
        raise refuse(name, node, f"can delay only spikes with no bias, by whole steps of {dt} ms")
    if (steps < 0).any():
        raise refuse(name, node, "has a negative delay")
    delayed = Signal(signal.shape, {}, signal.bias)
    for wait in np.unique(steps).tolist():
        terms = signal.through(sparse.diags_array((steps == wait) * 1.0), signal.shape).terms
        delayed += Signal(signal.shape, {(source, d + wait): term for (source, d), term in terms.items()}, signal.bias)
    return delayed
