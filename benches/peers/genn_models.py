"""The workloads as GeNN models.

GeNN delivers a spike in the step after it is fired, so input traces rise one step late to match. It has no axonal
delay for each synapse, so in `polychronous` the delays are dendritic and the rule does not see them, which is less work.
"""

import argparse
import math
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pygenn as pg

import workloads as wl

MICROCIRCUIT = Path(__file__).parent / "../../examples/microcircuit.toml"

# GeNN holds only pointers to custom models, and crashes if Python frees one.
CUSTOM: list[Any] = []


class Model(NamedTuple):
    # The populations whose spikes count towards the rate, each in its variable `n`.
    counted: list[Any]
    plastic: Any = None


def kept(custom: Any) -> Any:
    CUSTOM.append(custom)
    return custom


def population(net: Any, name: str, size: int, sim: str, fires: str, reset: str, **state: Any) -> Any:
    model = pg.create_neuron_model(
        name, vars=typed(state), sim_code=sim, threshold_condition_code=fires, reset_code=reset
    )
    return net.add_neuron_population(name, size, kept(model), {}, state)


def typed(state: dict[str, Any]) -> list[tuple[str, str]]:
    return [(key, "int" if key in ("n", "wait", "fire") else "scalar") for key in state]


def uniform(low: float, high: float) -> Any:
    return pg.init_var("Uniform", {"min": low, "max": high})


def normal(value: dict[str, Any]) -> Any:
    """A normal draw of a model file."""
    mean, sd = value["normal"]
    return pg.init_var("Normal", {"mean": mean, "sd": sd})


def drawn(name: str, code: str, **params: float) -> Any:
    return pg.init_var(kept(pg.create_var_init_snippet(name, params=list(params), var_init_code=code)), params)


def with_probability(p: float) -> Any:
    return pg.init_sparse_connectivity("FixedProbability", {"prob": p})


def with_total(total: int) -> Any:
    return pg.init_sparse_connectivity("FixedNumberTotalWithReplacement", {"num": total})


def delta() -> Any:
    return pg.init_postsynaptic("DeltaCurr")


def conductance(tau: int, reversal: float) -> Any:
    code = f"injectCurrent(inSyn * ({reversal} - v)); inSyn *= {1 - 0.1 / tau};"
    model = pg.create_postsynaptic_model(f"g{tau}", neuron_var_refs=[("v", "scalar")], sim_code=code)
    return pg.init_postsynaptic(kept(model), var_refs={"v": "v"})


def stdp(rule: wl.Stdp, w: Any, delay: Any = None) -> Any:
    """The rule on the neurons' traces `x` and `y`, with a dendritic delay for each synapse if one is given."""
    deliver = "addToPost(w);" if delay is None else "addToPostDelay(w, d);"
    model = pg.create_weight_update_model(
        "stdp",
        vars=[("w", "scalar")] + ([] if delay is None else [("d", "uint8_t", pg.VarAccess.READ_ONLY)]),
        pre_neuron_var_refs=[("x", "scalar")],
        post_neuron_var_refs=[("y", "scalar")],
        pre_spike_syn_code=f"{deliver} w = fmax(0.0, w - {rule.a_minus:.8f} * y);",
        post_spike_syn_code=f"w = fmin({rule.w_max}, w + {rule.a_plus:.8f} * x);",
    )
    values = {"w": w} if delay is None else {"w": w, "d": delay}
    return pg.init_weight_update(kept(model), {}, values, pre_var_refs={"x": "x"}, post_var_refs={"y": "y"})


def connect(net: Any, source: Any, target: Any, update: Any, effect: Any, wiring: Any = None, delay: int = 1) -> Any:
    name, matrix = f"{source.name}_{target.name}", "DENSE" if wiring is None else "SPARSE"
    synapses = net.add_synapse_population(name, matrix, source, target, update, effect, wiring)
    synapses.axonal_delay_steps = delay - 1
    return synapses


def constant(w: float) -> Any:
    return pg.init_weight_update("StaticPulseConstantWeight", {"g": w})


def keep_on_device(net: Any) -> None:
    """Spares what is added from now on a copy in pinned host memory."""
    net.default_var_location = net.default_sparse_connectivity_location = pg.VarLocation.DEVICE


def feedforward(net: Any, sizes: tuple[int, int], fires: str, clears: bool, **state: Any) -> tuple[Any, Any]:
    factor = f"((int)t % 50 == 0) ? 0.0 : {wl.DECAY}" if clears else wl.DECAY
    keep = f"const scalar keep = {factor};"
    sim = keep + "x = keep * x + s; s = 0.0;"
    inputs = population(net, "inputs", sizes[0], sim, fires, "s = 1.0;", x=0, s=0, **state)
    sim, reset = keep + "v = keep * v + Isyn; y *= keep;", f"v = 0.0; y += {wl.DECAY}; n++;"
    return inputs, population(net, "cells", sizes[1], sim, "v >= 1.0", reset, v=0, y=0, n=0)


def trials(net: Any, args: argparse.Namespace) -> Model:
    return (
        separate_trials(net, args.trials) if args.variant == "default" else shared_trials(net, args.trials, args.batch)
    )


def separate_trials(net: Any, count: int) -> Model:
    fire = np.tile(wl.FIRE_STEP, count)
    inputs, cells = feedforward(net, (len(fire), 2 * count), "(int)t % 100 == fire", True, fire=fire)
    pre, post, w = wl.trial_synapses(count, shared=False)
    synapses = net.add_synapse_population("learn", "SPARSE", inputs, cells, stdp(wl.TRIALS_STDP, w), delta())
    synapses.set_sparse_connections(pre, post)
    return Model([cells], synapses)


def shared_trials(net: Any, count: int, batch: int) -> Model:
    """The trials are dealt out to `batch` copies of a network, in which they listen to the same inputs."""
    net.batch_size = batch
    inputs, cells = feedforward(net, (40, 2 * count // batch), "(int)t % 100 == fire", True, fire=wl.FIRE_STEP)
    w = wl.trial_weights(count).reshape(batch, -1, 40, 2).swapaxes(1, 2).reshape(batch, -1).squeeze()
    return Model([cells], connect(net, inputs, cells, stdp(wl.TRIALS_STDP, w), delta()))


def layer(net: Any, args: argparse.Namespace) -> Model:
    inputs, cells = feedforward(net, (wl.LAYER_SIZE, wl.LAYER_SIZE), "gennrand_uniform() < 0.01", False)
    return Model([cells], connect(net, inputs, cells, stdp(wl.LAYER_STDP, uniform(0.0, 0.003)), delta()))


def coba(net: Any, args: argparse.Namespace) -> Model:
    sim, reset = "if (wait > 0) { wait--; } else { v += 0.005 * (-40.0 - v + Isyn); }", "v = -60.0; wait = 50; n++;"
    exc, inh = (
        population(net, name, size, sim, "v >= -50.0", reset, v=uniform(-60.0, -50.0), wait=0, n=0)
        for name, size in (("exc", 3200), ("inh", 800))
    )
    for target in exc, inh:
        connect(net, exc, target, constant(0.4), conductance(5, 0.0), with_probability(0.02), delay=8)
        connect(net, inh, target, constant(5.1), conductance(10, -80.0), with_probability(0.02), delay=8)
    return Model([exc, inh])


def brunel(net: Any, args: argparse.Namespace) -> Model:
    count = " + ".join(f"(int)(u > {edge})" for edge in wl.DRIVE_CDF)
    sim = f"""if (wait > 0) {{ wait--; }}
        else {{ const scalar u = gennrand_uniform(); v = {wl.FINE_DECAY} * v + Isyn + 0.1 * ({count}); }}"""
    reset = "v = 0.0; wait = 20; n++;"
    learning = args.workload == "brunel"
    inh = population(net, "inh", 2000, sim, "v >= 20.0", reset, v=0, wait=0, n=0)
    traces = {"x": 0, "y": 0} if learning else {}
    if learning:
        sim += f"x *= {wl.FINE_DECAY}; y *= {wl.FINE_DECAY};"
        reset += "x += 1.0; y += 1.0;"
    exc = population(net, "exc", 8000, sim, "v >= 20.0", reset, v=0, wait=0, n=0, **traces)
    for source, target, w in (exc, inh, 0.1), (inh, exc, -0.5), (inh, inh, -0.5):
        connect(net, source, target, constant(w), delta(), with_probability(0.1), delay=15)
    update = stdp(wl.BRUNEL_STDP, 0.1) if learning else constant(0.1)
    recurrent = connect(net, exc, exc, update, delta(), with_probability(0.1), delay=15)
    return Model([exc, inh], recurrent if learning else None)


def cortical_population(net: Any, name: str, spec: dict[str, Any], tau: float) -> Any:
    lif = spec["params"]
    # As parameters and not in the code, these let GeNN merge all populations into one piece of its kernel.
    params = {
        "keep": math.exp(-net.dt / lif["tau_m"]),
        "gain": lif["r"] * wl.coupling(net.dt, lif["tau_m"], tau),
        "v_driven": lif["v_rest"] + lif["r"] * lif["bias"],
        "v_rest": lif["v_rest"],
        "v_th": lif["v_th"],
    }
    state = {"v": normal(spec["init"]["v"]), "wait": 0, "n": 0}
    model = pg.create_neuron_model(
        "lif",
        params=list(params),
        vars=typed(state),
        sim_code="if (wait > 0) { wait--; } else { v = v_driven + keep * (v - v_driven) + gain * Isyn; }",
        threshold_condition_code="v >= v_th",
        reset_code=f"v = v_rest; wait = {round(lif['t_ref'] / net.dt)}; n++;",
    )
    return net.add_neuron_population(name, spec["size"], kept(model), params, state)


def dendritic_delay(value: dict[str, Any], dt: float, longest: int) -> Any:
    """In steps. GeNN's own step of delay stands for Spikelet's receiving after it integrates."""
    (mean, sd), (low, _) = value["normal"], value["clip"]
    code = "value = rint(fmin(high, fmax(low, mean + sd * gennrand_normal())));"
    return drawn("delay", code, mean=mean / dt, sd=sd / dt, low=low / dt, high=longest)


def microcircuit(net: Any, args: argparse.Namespace) -> Model:
    spec = tomllib.loads(MICROCIRCUIT.read_text())
    projections = spec["projections"].values()
    (tau,) = {projection["synapse"]["tau"] for projection in projections}
    # Inputs fuse only if their rings are equally long. One delay in 30,000 is cut short.
    longest = max(round((mean + 4 * sd) / net.dt) for mean, sd in (each["delay"]["normal"] for each in projections))
    current = pg.create_postsynaptic_model("i", sim_code=f"injectCurrent(inSyn); inSyn *= {math.exp(-net.dt / tau)};")
    cells = {name: cortical_population(net, name, each, tau) for name, each in spec["populations"].items()}
    keep_on_device(net)
    for each in projections:
        values = {"g": normal(each["weight"]), "d": dendritic_delay(each["delay"], net.dt, longest)}
        update = pg.init_weight_update("StaticPulseDendriticDelay", {}, values)
        source, target, wiring = cells[each["from"]], cells[each["to"]], with_total(each["connect"]["total"])
        synapses = connect(net, source, target, update, pg.init_postsynaptic(kept(current)), wiring)
        synapses.max_dendritic_delay_timesteps = longest + 1
    return Model(list(cells.values()))


def connectome(net: Any, args: argparse.Namespace) -> Model:
    state = {"v": -52.0, "g": 0.0, "wait": 0, "n": 0}
    sim = f"""if (wait > 0) {{ wait--; }}
        else {{
            v = -52.0 + {wl.FINE_DECAY} * (v + 52.0) + {wl.coupling(net.dt, 20, 5)} * g + kick;
            g = {math.exp(-net.dt / 5)} * g + Isyn;
        }}"""
    fly = pg.create_neuron_model(
        "fly",
        vars=typed(state),
        additional_input_vars=[("kick", "scalar", 0.0)],
        sim_code=sim,
        threshold_condition_code="v > -45.0",
        reset_code="v = -52.0; g = 0.0; wait = 21; n++;",
    )
    brain = net.add_neuron_population("brain", 138_639, kept(fly), {}, state)
    sugar = population(net, "sugar", 20, "", "gennrand_uniform() < 0.015", "")
    keep_on_device(net)
    drive = connect(net, sugar, brain, constant(68.75), delta(), pg.init_sparse_connectivity("OneToOne"))
    drive.post_target_var = "kick"
    # Sources of both signs have as many synapses each, so one projection holds them all.
    code = "value = (id_pre < 90000 ? 1.0 : -1.0) * fmin(300.0, fmax(0.275, exp(-0.5 + 1.58 * gennrand_normal())));"
    update = pg.init_weight_update("StaticPulse", {}, {"g": drawn("signed_lognormal", code)})
    connect(net, brain, brain, update, delta(), with_total(9_800_000 + 5_300_000), delay=18)
    return Model([brain])


def hh(net: Any, args: argparse.Namespace) -> Model:
    def relax(gate: str, opening: str, closing: str) -> str:
        return f"""{{ const scalar a = {opening}; const scalar rate = a + {closing};
            {gate} = a / rate + ({gate} - a / rate) * exp(-dt * rate); }}"""

    def inverse_exprel(x: str) -> str:
        return f"({x} == 0.0 ? 1.0 : {x} / expm1({x}))"

    sim = f"""const scalar was = v;
        const scalar sodium = 120.0 * m * m * m * h;
        const scalar potassium = 36.0 * k * k * k * k;
        const scalar total = sodium + potassium + 0.3;
        const scalar goal = (50.0 * sodium - 77.0 * potassium - 54.387 * 0.3 + 10.0) / total;
        const scalar xm = -(v + 40.0) / 10.0;
        const scalar xk = -(v + 55.0) / 10.0;
        {relax("m", inverse_exprel("xm"), "4.0 * exp(-(v + 65.0) / 18.0)")}
        {relax("h", "0.07 * exp(-(v + 65.0) / 20.0)", "1.0 / (1.0 + exp(-(v + 35.0) / 10.0))")}
        {relax("k", "0.1 * " + inverse_exprel("xk"), "0.125 * exp(-(v + 65.0) / 80.0)")}
        v = goal + (v - goal) * exp(-dt * total);"""
    state = {"v": -65.0, "m": 0.0529, "h": 0.5961, "k": 0.3177, "n": 0}
    return Model([population(net, "cells", 4000, sim, "v >= 0.0 && was < 0.0", "n++;", **state)])


def polychronous(net: Any, args: argparse.Namespace) -> Model:
    sim = f"""const scalar du = 0.02 * (0.2 * v - u);
        v += dt * (0.04 * v * v + 5.0 * v + 140.0 - u + 4.5) + Isyn;
        u += dt * du; x *= {wl.FINE_DECAY}; y *= {wl.FINE_DECAY};"""
    reset = "v = -65.0; u += 8.0; x += 1.0; y += 1.0; n++;"
    cells = population(net, "cells", 1000, sim, "v >= 30.0", reset, v=uniform(-65.0, -55.0), u=-13.0, x=0, y=0, n=0)
    update = stdp(wl.POLYCHRONOUS_STDP, 0.05, delay=drawn("delay", "value = rint(9.0 + 190.0 * gennrand_uniform());"))
    wiring = pg.init_sparse_connectivity("FixedProbabilityNoAutapse", {"prob": 0.1})
    synapses = connect(net, cells, cells, update, delta(), wiring)
    synapses.max_dendritic_delay_timesteps = 200
    return Model([cells], synapses)


def song(net: Any, args: argparse.Namespace) -> Model:
    # A spike joins its trace a step late, so that spikes of one step do not pair.
    sim = f"x = {wl.FINE_DECAY} * (x + s); s = 0.0;"
    inputs = population(net, "inputs", 1000, sim, "gennrand_uniform() < 0.0015", "s = 1.0;", x=0, s=0)
    sim = f"v += 0.01 * (-74.0 - v + Isyn); y = {wl.FINE_DECAY} * (y + s); s = 0.0;"
    cell = population(net, "cell", 1, sim, "v >= -54.0", "v = -60.0; s = 1.0; n++;", v=-74.0, y=0, s=0, n=0)
    return Model([cell], connect(net, inputs, cell, stdp(wl.SONG_STDP, uniform(0.0, 0.01)), conductance(5, 0.0)))


MODELS: dict[str, Callable[[Any, argparse.Namespace], Model]] = {
    "trials": trials,
    "layer": layer,
    "coba": coba,
    "brunel": brunel,
    "brunel-static": brunel,
    "microcircuit": microcircuit,
    "connectome": connectome,
    "hh": hh,
    "polychronous": polychronous,
    "song": song,
}
