"""GeNN 5, float32, on its single-threaded CPU backend or on CUDA.

GeNN delivers a spike in the step after it is fired, so input traces rise one step late
to match. Variant `shared` gives all trials one set of inputs, and `batch`
uses GeNN's batch mode, which needs CUDA for more than one trial.
"""

import argparse
import os
import tempfile
import time
from typing import Any

import numpy as np
import pygenn as pg

import workloads as wl

# The populations whose spikes are counted, and the plastic synapses if there are any.
Model = tuple[list[Any], Any]


def population(net: Any, name: str, size: int, sim: str, fires: str, reset: str, **state: Any) -> Any:
    kinds = [(key, "int" if key in ("n", "wait", "fire") else "scalar") for key in state]
    model = pg.create_neuron_model(name, vars=kinds, sim_code=sim, threshold_condition_code=fires, reset_code=reset)
    return net.add_neuron_population(name, size, model, {}, state)


def plastic(net: Any, source: Any, target: Any, rule: wl.Stdp, w: Any, matrix: str, wiring: Any = None) -> Any:
    model = pg.create_weight_update_model(
        "stdp",
        vars=[("w", "scalar")],
        pre_neuron_var_refs=[("x", "scalar")],
        post_neuron_var_refs=[("y", "scalar")],
        pre_spike_syn_code=f"addToPost(w); w = fmax(0.0, w - {rule.a_minus:.8f} * y);",
        post_spike_syn_code=f"w = fmin({rule.w_max}, w + {rule.a_plus:.8f} * x);",
    )
    update = pg.init_weight_update(model, {}, {"w": w}, pre_var_refs={"x": "x"}, post_var_refs={"y": "y"})
    return net.add_synapse_population("stdp", matrix, source, target, update, pg.init_postsynaptic("DeltaCurr"), wiring)


def static(net: Any, source: Any, target: Any, w: float, p: float, delay: int, effect: Any) -> None:
    update = pg.init_weight_update("StaticPulseConstantWeight", {"g": w})
    wiring = pg.init_sparse_connectivity("FixedProbability", {"prob": p})
    synapses = net.add_synapse_population(source.name + target.name, "SPARSE", source, target, update, effect, wiring)
    synapses.axonal_delay_steps = delay - 1


def feedforward(net: Any, sizes: tuple[int, int], fires: str, clears: bool, **state: Any) -> tuple[Any, Any]:
    factor = f"((int)t % 50 == 0) ? 0.0 : {wl.DECAY}" if clears else wl.DECAY
    keep = f"const scalar keep = {factor};"
    sim = keep + "x = keep * x + s; s = 0.0;"
    inputs = population(net, "inputs", sizes[0], sim, fires, "s = 1.0;", x=0, s=0, **state)
    sim, reset = keep + "v = keep * v + Isyn; y *= keep;", f"v = 0.0; y += {wl.DECAY}; n++;"
    return inputs, population(net, "cells", sizes[1], sim, "v >= 1.0", reset, v=0, y=0, n=0)


def trials(net: Any, args: argparse.Namespace) -> Model:
    if args.variant == "batch":
        net.batch_size = args.trials
        inputs, cells = feedforward(net, (40, 2), "(int)t % 100 == fire", True, fire=wl.FIRE_STEP)
        w = pg.init_var("Uniform", {"min": 0.05, "max": 0.4})
        return [cells], plastic(net, inputs, cells, wl.TRIALS_STDP, w, "DENSE")
    shared = args.variant == "shared"
    fire = np.tile(wl.FIRE_STEP, 1 if shared else args.trials)
    inputs, cells = feedforward(net, (len(fire), 2 * args.trials), "(int)t % 100 == fire", True, fire=fire)
    pre, post, w = wl.trial_synapses(args.trials, shared)
    synapses = plastic(net, inputs, cells, wl.TRIALS_STDP, w, "DENSE" if shared else "SPARSE")
    if not shared:
        synapses.set_sparse_connections(pre, post)
    return [cells], synapses


def layer(net: Any, args: argparse.Namespace) -> Model:
    inputs, cells = feedforward(net, (wl.LAYER_SIZE, wl.LAYER_SIZE), "gennrand_uniform() < 0.01", False)
    w = pg.init_var("Uniform", {"min": 0.0, "max": 0.003})
    return [cells], plastic(net, inputs, cells, wl.LAYER_STDP, w, "DENSE")


def coba(net: Any, args: argparse.Namespace) -> Model:
    v0 = pg.init_var("Uniform", {"min": -60.0, "max": -50.0})
    sim = "if (wait > 0) { wait--; } else { v += 0.005 * (-40.0 - v + Isyn); }"
    groups = [
        population(net, name, size, sim, "v >= -50.0", "v = -60.0; wait = 50; n++;", v=v0, wait=0, n=0)
        for name, size in (("exc", 3200), ("inh", 800))
    ]
    for source, w, tau, reversal in (groups[0], 0.4, 5, 0.0), (groups[1], 5.1, 10, -80.0):
        code = f"injectCurrent(inSyn * ({reversal} - v)); inSyn *= {1 - 0.1 / tau};"
        model = pg.create_postsynaptic_model(f"g{tau}", neuron_var_refs=[("v", "scalar")], sim_code=code)
        for target in groups:
            static(net, source, target, w, 0.02, 8, pg.init_postsynaptic(model, var_refs={"v": "v"}))
    return groups, None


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
    for source, target, w in [(exc, inh, 0.1), (inh, exc, -0.5), (inh, inh, -0.5)] + [(exc, exc, 0.1)] * (not learning):
        static(net, source, target, w, 0.1, 15, pg.init_postsynaptic("DeltaCurr"))
    if not learning:
        return [exc, inh], None
    wiring = pg.init_sparse_connectivity("FixedProbability", {"prob": 0.1})
    synapses = plastic(net, exc, exc, wl.BRUNEL_STDP, 0.1, "SPARSE", wiring)
    synapses.axonal_delay_steps = 14
    return [exc, inh], synapses


def mean(variables: list[Any]) -> float:
    for variable in variables:
        variable.pull_from_device()
    return float(np.mean(np.concatenate([variable.values.ravel() for variable in variables]), dtype=np.float64))


def main() -> None:
    models = {"trials": trials, "layer": layer, "coba": coba, "brunel": brunel, "brunel-static": brunel}
    args = wl.parser(list(models), ("default", "shared", "batch"), ("cpu", "cuda")).parse_args()
    os.environ["MAKEFLAGS"] = "--silent"
    if args.device == "cpu":
        os.environ.setdefault("CXX", "g++ -march=native")
    start = time.perf_counter()
    net = pg.GeNNModel("float", "peer", "cuda" if args.device == "cuda" else "single_threaded_cpu", optimize_code=True)
    net.dt = 1.0 if args.workload in ("trials", "layer") else 0.1
    net.seed = 1
    net.fuse_postsynaptic_models = True
    groups, synapses = models[args.workload](net, args)
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        net.build(folder)
        for _ in range(args.repeats):
            net.load()
            built = time.perf_counter()
            for _ in range(wl.steps(args)):
                net.step_time()
            rate = 1000 * mean([group.vars["n"] for group in groups]) / (wl.steps(args) * net.dt)
            loop_s = time.perf_counter() - built
            if synapses is not None:
                synapses.pull_connectivity_from_device()
            runs.append(wl.Run(loop_s, built - start, rate, None if synapses is None else mean([synapses.vars["w"]])))
            net.unload()
    wl.report("genn", pg.__version__, args, runs)


if __name__ == "__main__":
    main()
