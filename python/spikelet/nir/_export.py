"""Makes a NIR graph of a model, such that a framework's Euler steps are the model's own steps."""

import tomllib
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import nir
import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError, UsageError
from ..model import FilePath, Model, to_core, whole
from ..results import Results
from ..settings import Table
from ..simulation import Simulation, check
from ._graph import Edge, camera_order, check_option, feedback, refuse

Floats = NDArray[np.float64]


class Layer(NamedTuple):
    node: nir.NIRNode
    # What a weight is multiplied by, for each kind of synapse that the node can take.
    gains: dict[str, Floats | float]
    bias: Floats
    # The steps by which the node would feel a spike sooner than the model does.
    lead: int = 0


class Link(NamedTuple):
    """The synapses of one projection and one delay."""

    name: str
    ends: Edge
    steps: int
    node: nir.Affine


def to_nir(
    model: Model | FilePath,
    results: Results | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    trial: int = 0,
    target: Literal["snntorch", "norse"] | None = None,
) -> nir.NIRGraph:
    """One trial's network, with the weights that `results` hold, or else the initial ones. Nothing in it learns.

    Potentials count from `v_rest`. The outputs are the populations whose spikes or counts are recorded, or else those
    that send to no other. A `target` suits the graph to that framework's importer, and refuses what it would misread.
    """
    check_option("target", target, "snntorch", "norse", None)
    model = model.replace(set or {}) if isinstance(model, Model) else Model.load(model, set)
    if results is not None and (key := _difference(model, results)):
        raise ModelError(f"{key}: the results are of a model that differs here; give the same `set`", key)
    simulation = Simulation(model, engine="cpu", set={"record": {}})
    table, dt, outline = model.table, model.table["dt"], check(model)
    if not -outline["trials"] <= trial < outline["trials"]:
        raise UsageError(f"there is no trial {trial}: they go from 0 to {outline['trials'] - 1}")
    inputs, populations, projections = (table.get(kind, {}) for kind in ("inputs", "populations", "projections"))
    _refuse_keys("", table, ["fixed_point"])
    sizes = {name: keys["size"] for name, keys in (inputs | populations).items()}
    ends = {name: (whole(keys["from"]), whole(keys["to"])) for name, keys in projections.items()}
    analog = {name for name, keys in outline["network"]["inputs"].items() if keys["analog"]}
    nodes: dict[str, Any] = {name: nir.Input(np.array([sizes[name]])) for name in inputs}
    links: list[Link] = []
    closing = feedback(inputs, ends.values(), ends.values())
    for name in populations:
        incoming = {
            projection: _synapse(model, projection, source in analog)
            for projection, (source, end) in ends.items()
            if end == name
        }
        layer = _layer(model, simulation, name, list(incoming.values()), trial)
        nodes[name], bias, gain = layer.node, layer.bias, 1.0
        if target == "norse" and isinstance(layer.node, nir.LIF):
            # Norse ignores `r`.
            gain, layer.node.r = layer.node.r, np.ones_like(bias)
        for projection, synapse in incoming.items():
            source = ends[projection][0]
            if synapse.get("kind") not in layer.gains:
                raise _refusal(f"projections.{projection}.synapse", "such a synapse here")
            for number, (steps, (pre, post, weights)) in enumerate(
                _matrices(model, simulation, results, projection, trial)
            ):
                matrix, sensor = np.zeros((sizes[name], sizes[source])), inputs.get(source, {}).get("sensor")
                np.add.at(matrix, (post, camera_order(*sensor)[pre] if sensor else pre), weights)
                matrix *= np.reshape(gain * layer.gains[synapse["kind"]], (-1, 1))
                affine, bias = nir.Affine(np.float32(matrix), np.float32(gain * bias)), 0 * bias
                # No name in a model has a plus.
                node = f"{projection}+{number}" if number else projection
                links.append(Link(node, ends[projection], steps + layer.lead, affine))
        if not incoming:
            raise _refusal(f"populations.{name}", "neurons with no input")
    edges: list[Edge] = []
    implied = _implied_steps(list(inputs), links, closing)
    for link in links:
        (source, name), wait = link.ends, 0 if link.steps == 1 and link.ends in implied else link.steps
        chain = {f"{link.name}+delay": nir.Delay(np.full(sizes[source], wait * dt / 1000))} if wait else {}
        chain[link.name] = link.node
        nodes |= chain
        edges += pairwise([source, *chain, name])
    entries = [entry for kind in ("spikes", "counts") for entry in table.get("record", {}).get(kind, [])]
    recorded = {whole(entry["of"] if isinstance(entry, dict) else entry) for entry in entries}
    sinks = populations.keys() - {source for source, _ in {*ends.values()} - closing}
    for name in sorted(recorded or sinks):
        nodes[f"{name}+output"] = nir.Output(np.array([sizes[name]]))
        edges.append((name, f"{name}+output"))
    if target:
        _check_target(target, dt, nodes, bool(closing))
    return nir.NIRGraph(nodes, edges)


def _implied_steps(inputs: list[str], links: list[Link], closing: set[Edge]) -> set[Edge]:
    """The edges whose delay of one step needs no Delay node, because an importer gives it to what closes a loop."""
    instant = {link.ends for link in links if link.steps == 0}
    single = {link.ends for link in links if link.steps == 1} & closing - instant
    return single if feedback(inputs, (link.ends for link in links), instant | single) == single else set()


def _difference(model: Model, results: Results) -> str | None:
    """The first key that shapes the network, and in which the run's model is another."""

    def without_paths(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: key in ("file", "per_trial") or without_paths(item) for key, item in value.items()}

    ours, theirs = (tomllib.loads(text) for text in (to_core(model, {}).source, results._core.model or ""))
    keys = ("dt", "seed", "sweep", "models", "populations", "projections") if theirs else ()
    return next((key for key in keys if without_paths(ours.get(key)) != without_paths(theirs.get(key))), None)


def _check_target(target: str, dt: float, nodes: dict[str, Any], has_loop: bool) -> None:
    if has_loop or target == "snntorch" and dt != 0.1:
        raise ModelError(f"the importer of {target} needs a network with no loop, and that of snntorch `dt = 0.1`")
    for name, node in nodes.items():
        if isinstance(node, nir.Delay | nir.IF | nir.CubaLIF) or isinstance(node, nir.LIF) and np.any(node.v_reset):
            raise refuse(
                name, node, f"would be misread by {target}; use `lif` neurons that reset to rest, and `delay = 0`"
            )


def _refusal(key: str, what: str) -> ModelError:
    return ModelError(f"{key}: NIR has no node for {what}", key)


def _refuse_keys(owner: str, table: Table, keys: list[str]) -> None:
    for key in (key for key in keys if np.size(table.get(key, 0)) > 1 or table.get(key)):
        raise _refusal(owner + key, "this setting")


def _scheduled(model: Model) -> set[str]:
    return {key for phase in model.table.get("phases", []) for key in phase.get("set", {}) | phase.get("schedule", {})}


def _synapse(model: Model, name: str, is_analog: bool) -> Table:
    projection = model.table["projections"][name]
    _refuse_keys(f"projections.{name}.", projection, ["short_term"])
    if {f"{name}.scale", f"{name}.tau"} & (_scheduled(model) | model.table.get("sweep", {}).keys()):
        raise _refusal(f"projections.{name}", "a `scale` or `tau` that a sweep or a phase changes")
    synapse = projection.get("synapse") or ("current" if is_analog else "delta")
    return {"kind": synapse} if isinstance(synapse, str) else synapse


def _matrices(
    model: Model, simulation: Simulation, results: Results | None, name: str, trial: int
) -> Iterator[tuple[int, tuple[Any, Any, Any]]]:
    """For each delay in steps, the sources, targets and weights."""
    projection, saved = model.table["projections"][name], None if results is None else results.get(f"{name}.weights")
    if results is not None and saved is None and projection.get("plasticity"):
        raise ModelError(f"record.weights: the results lack the learned weights of `{name}`", "record.weights")
    weights = (simulation.weights(name) if saved is None else saved)[trial]
    if weights.ndim == 4:
        raise ModelError(f"projections.{name}.connect: a shared kernel is not exported", f"projections.{name}.connect")
    (edges, delays), signed = (
        simulation.synapses(name),
        weights.ravel() * projection.get("sign", 1) * projection.get("scale", 1),
    )
    for steps in np.unique(delays).tolist() or [1]:
        yield steps, (edges[delays == steps, 0], edges[delays == steps, 1], signed[delays == steps])


def _layer(model: Model, simulation: Simulation, name: str, synapses: list[Table], trial: int) -> Layer:
    owner, keys, dt = f"populations.{name}.", model.table["populations"][name], model.table["dt"]
    kind, method = keys.get("model") or "lif", keys.get("method") or "exact"

    def value(parameter: str) -> Floats:
        return simulation.parameter(f"{name}.{parameter}")[trial]

    if kind not in ("lif", "if") or kind in model.table.get("models", {}):
        raise _refusal(owner + "model", f"`{kind}`; only `lif` and `if` are exported")
    _refuse_keys(owner, keys, ["winner_take_all", "winners", "keep", "silenced"])
    rest = value("v_rest" if kind == "lif" else "v")
    for key, is_used in {
        "reset": keys.get("reset") == "soft",
        "method": method not in ("exact", "euler"),
        "init.v": (value("v") != rest).any(),
        **{f"params.{parameter}": value(parameter).any() for parameter in ("t_ref", "i_noise", "rel_rise")},
        **{f"params.{key.partition('.')[2]}": True for key in _scheduled(model) if key.startswith(f"{name}.")},
    }.items():
        if is_used:
            raise _refusal(owner + key, "this setting")
    # NIR's neurons fire above their threshold, and these at it.
    firing = {
        "v_threshold": np.nextafter(np.float32(value("v_th") - rest), -np.inf),
        "v_reset": value("v_reset") - rest,
    }
    r, bias, step = value("r"), value("bias"), dt / 1000
    if kind == "if":
        return Layer(nir.IF(r=np.ones_like(r), **firing), {"delta": 1.0, "current": r * dt}, r * dt * bias)

    def share_lost(tau: Any) -> Any:
        return dt / tau if method == "euler" else -np.expm1(-dt / tau)

    tau_m, taus = value("tau_m"), {synapse.get("tau") for synapse in synapses}
    lost, zeros = share_lost(tau_m), np.zeros_like(r)
    if len(taus) != 1 or (tau := taus.pop()) is None:
        node = nir.LIF(tau=step / lost, r=1 / lost, v_leak=zeros, **firing)
        return Layer(node, {"delta": 1.0, "current": lost * r}, lost * r * bias)
    if bias.any():
        raise _refusal(owner + "params.bias", "a bias beside a synaptic current")
    # What a unit of current, decaying as it goes, adds to `v` in a step.
    gap = dt / tau_m - dt / tau
    decaying = np.exp(-dt / tau_m) * np.divide(np.expm1(gap), gap, out=np.ones_like(gap), where=gap != 0)
    faded = zeros + share_lost(tau)
    filtered = nir.CubaLIF(
        tau_syn=step / faded, tau_mem=step / lost, r=1 / lost, w_in=1 / faded, v_leak=zeros, **firing
    )
    return Layer(filtered, {"exponential": r * dt / tau_m * (1.0 if method == "euler" else decaying)}, zeros, lead=1)
