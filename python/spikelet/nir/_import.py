"""Makes a model of a NIR graph."""

import re
from collections.abc import Mapping
from math import prod
from typing import Any, Literal

import nir
import numpy as np

from .._arrays import to_numpy
from ..errors import UsageError
from ..model import FilePath, Model, to_core
from ..settings import Table
from ._graph import camera_order, check_option, feedback, flatten, refuse
from ._linear import Signal, Signals

# With Euler's method, these take the steps that the training frameworks take: `v` sees this step's synaptic current.
LEAKY = ["dv/dt = (v_leak - v + r*i)/tau"]
INTEGRATING = ["dv/dt = r*i/per"]
FILTERED = [
    "flow = (w_in*i - current)/tau_syn",
    "dcurrent/dt = flow",
    "dv/dt = (v_leak - v + r*(current + step*flow))/tau_mem",
]
EQUATIONS = {
    "LIF": LEAKY,
    "LI": LEAKY,
    "IF": INTEGRATING,
    "I": INTEGRATING,
    "CubaLIF": FILTERED,
    "CubaLI": FILTERED,
}
PARAMETERS = ["tau", "tau_syn", "tau_mem", "r", "w_in", "v_leak", "v_threshold", "v_reset"]


def from_nir(
    graph: nir.NIRGraph | FilePath,
    *,
    dt: float,
    duration: float,
    input: Table | None = None,
    inputs: Mapping[str, Table] | None = None,
    reset: Literal["hard", "soft", "delayed"] = "hard",
    integrate_per: Literal["step", "second"] | None = None,
    **keys: Any,
) -> Model:
    """Each layer of neurons becomes a population of its name, and what reaches an Output node is recorded.

    `dt` is the step in ms that the network was trained with. `input` has the keys of the Input node's data, such as
    `{"raster": array}` with the axes (sample, step, ...), or `inputs` has them by name; by default a program feeds
    spikes. `integrate_per` tells whether an IF or I node adds `r` times its input in a step or in a second; by default
    a second only if `r` is 1/dt. Other `keys` are the model's.
    """
    check_option("reset", reset, "hard", "soft", "delayed")
    check_option("integrate_per", integrate_per, "step", "second", None)
    if input and inputs:
        raise UsageError("give either `input` or `inputs`")
    if not dt > 0:
        raise UsageError(f"`dt` must be above 0, but is {dt}")
    nodes, edges = flatten(graph if isinstance(graph, nir.NIRGraph) else nir.read(graph))
    names = {name: re.sub(r"[^\w-]", "_", name) for name in nodes}
    entrances = [name for name, node in nodes.items() if isinstance(node, nir.Input)]
    layers = [name for name, node in nodes.items() if type(node).__name__ in EQUATIONS]
    data = dict(inputs or {}) | (dict.fromkeys(entrances, input) if input else {})
    if data.keys() - set(entrances) or input and len(entrances) > 1:
        raise UsageError(f"the graph's inputs are {entrances}; give the data of each in `inputs`")

    signals = Signals(nodes, edges, entrances, layers, dt)
    given_to, shapes = signals.given_to, signals.shapes
    keys.setdefault("expect", ["coarse_step"])
    model = Model(dt=dt, duration=duration, **keys)
    # A misspelt option would be among the keys, so they are parsed now.
    to_core(model, {})
    for name in entrances:
        played = _flat(data.get(name, {"feed": "spikes"}), shapes[name])
        _check_samples_first(played, round(duration / dt))
        model.input(names[name], prod(shapes[name]), **played)
    links = [((source, name), steps) for name in layers for source, steps in given_to(name).terms]
    closing = feedback(entrances, (edge for edge, _ in links), (edge for edge, steps in links if steps == 0))
    for name in layers:
        _add_layer(model, names[name], nodes[name], shapes[name], given_to(name), reset, integrate_per)
        for (source, steps), matrix in given_to(name).terms.items():
            if source in layers and not hasattr(nodes[source], "v_threshold"):
                raise refuse(source, nodes[source], f"sends no spikes, so it cannot drive `{name}`")
            if "events" in data.get(source, {}):
                matrix = matrix[:, _camera_order(source, nodes[source], data[source])]
            _drop_negligible(matrix)
            is_dense = 2 * matrix.nnz > prod(matrix.shape)
            model.connect(
                names[source],
                names[name],
                name=f"{names[source]}-{names[name]}" + f"-{steps}" * (steps > 0),
                synapse="current",
                delay=max(steps, (source, name) in closing) * dt,
                **({"weight": matrix.toarray(), "rows": "post"} if is_dense else {"connect": matrix.T}),
            )
    model.record()
    for name in (name for name, node in nodes.items() if isinstance(node, nir.Output)):
        shown = given_to(name)
        (source, steps), matrix = next(iter(shown.terms.items()))
        is_plain = matrix.nnz == len(shown.bias) == matrix.shape[1] and (matrix.diagonal() == 1).all()
        if source not in layers or len(shown.terms) > 1 or steps or shown.bias.any() or not is_plain:
            raise refuse(name, nodes[name], "must follow one layer of neurons, with nothing but Flatten between")
        if hasattr(nodes[source], "v_threshold"):
            model.record(spikes=names[source], counts=names[source])
        else:
            model.record(state=f"{names[source]}.v")
    return model


def _drop_negligible(matrix: Any) -> None:
    """Where weight decay has left most weights next to nothing, they could not be summed with the large ones."""
    matrix.eliminate_zeros()
    least = 2.0**-17 * (sizes := np.abs(matrix.data)).max(initial=0)
    if matrix.nnz and np.median(sizes) < least:
        matrix.data[sizes < least] = 0
        matrix.eliminate_zeros()


def _flat(keys: Table, shape: tuple[int, ...]) -> Table:
    """Arrays may have the Input node's own shape in place of one axis of channels."""
    arrays = {kind: to_numpy(keys[kind]) for kind in ("raster", "values") if hasattr(keys.get(kind), "__array__")}
    fitting = {kind: array for kind, array in arrays.items() if array.shape[-len(shape) :] == shape}
    return keys | {kind: array.reshape(*array.shape[: -len(shape)], -1) for kind, array in fitting.items()}


def _check_samples_first(keys: Table, steps: int) -> None:
    """The frameworks have time first, and such a raster would play as many short samples."""
    shape: tuple[int, ...] = getattr(keys.get("raster"), "shape", ())
    if len(shape) == 3 and shape[0] == steps > shape[1]:
        raise UsageError(
            f"the raster has the shape {shape} for {steps} steps, so time seems to be its first axis; "
            f"swap the first two axes, or pad each sample to {steps} steps"
        )


def _camera_order(name: str, node: Any, keys: Table) -> Any:
    width, height = keys.get("sensor", (0, 0))
    if tuple(shape := node.output_type["output"].tolist()) not in [(2, height, width), (2 * height * width,)]:
        raise refuse(name, node, f"has the shape {shape}, which is not that of a `sensor` of {width} by {height}")
    return camera_order(width, height)


def _add_layer(
    model: Model, name: str, node: Any, shape: tuple[int, ...], given: Signal, reset: str, integrate_per: str | None
) -> None:
    kind, dt = type(node).__name__, model.table["dt"]
    params: Table = {}
    for key in (key for key in PARAMETERS if getattr(node, key, None) is not None):
        values = np.broadcast_to(np.asarray(getattr(node, key), np.float64), shape).ravel()
        params[key.replace("v_threshold", "v_th")] = values * (1000 if key.startswith("tau") else 1)
    if len(given.bias) != prod(shape):
        raise refuse(name, node, f"has the shape {shape}, but its input has {given.shape}")
    if (shortest := min((x.min() for key, x in params.items() if key.startswith("tau")), default=dt)) < 0.999 * dt:
        hint = "give the `dt` of the training, and export from Norse with `dt=1.0`"
        raise refuse(name, node, f"has a time constant of {shortest:g} ms, less than a step of {dt} ms; {hint}")
    if EQUATIONS[kind] is INTEGRATING:
        per_second = integrate_per == "second" if integrate_per else np.allclose(params["r"], 1000 / dt)
        params["per"] = 1000.0 if per_second else dt
    state = {"v": "v_leak" if "v_leak" in params else 0}
    if EQUATIONS[kind] is FILTERED:
        state["current"] = 0
    params["step"] = dt
    fires = "v_th" in params
    if kind not in model.table.get("models", {}):
        # snnTorch subtracts after the next step's decay.
        kept = next((f"(1 - step/{tau})" for tau in ("tau", "tau_mem") if tau in params), "1")
        statement = f"v -= (v_th - v_reset)/{kept}" if reset == "delayed" else "v = v_reset"
        firing = {"threshold": "v > v_th", "reset": [statement]} if fires else {}
        model.neuron_model(kind, params=dict.fromkeys(params, 1), state=state, equations=EQUATIONS[kind], **firing)
    params = {key: float(np.min(x)) if np.ptp(x) == 0 else x for key, x in (params | {"bias": given.bias}).items()}
    model.population(
        name, prod(shape), kind, method="euler", reset="soft" if fires and reset == "soft" else None, params=params
    )
