"""The workloads as Brian2 networks.

Traces live on the neurons where that spares an exp() for each synaptic event.
"""

import argparse
import math
from collections.abc import Callable
from typing import Any

import brian2 as b2
import numpy as np
from brian2 import Hz, ms

import workloads as wl
from brian2_parts import HH, HH_BY_HAND, IZHIKEVICH, Model, Neuron, poisson_by_intervals, population

# Under Euler's method this decays as an exact step would. The rate in `song` is sensitive to the difference.
POST_TRACE = f"dy/dt = -{1 - wl.FINE_DECAY} * y / dt : 1"


def plastic(source: Any, target: Any, rule: wl.Stdp, **options: Any) -> Any:
    return b2.Synapses(
        source,
        target,
        "w : 1",
        on_pre=f"v_post += w; w = clip(w - {rule.a_minus} * y_post, 0, {rule.w_max})",
        on_post=f"w = clip(w + {rule.a_plus} * x_pre, 0, {rule.w_max})",
        **options,
    )


def feedforward(inputs: Any, size: int, rule: wl.Stdp) -> Model:
    cells = b2.NeuronGroup(size, "v : 1\ny : 1\nn : integer", threshold="v >= 1", reset="v = 0; y += 1; n += 1")
    cells.run_regularly(f"v *= {wl.DECAY}; y *= {wl.DECAY}", when="groups")
    inputs.run_regularly(f"x *= {wl.DECAY}", when="start", order=0)
    inputs.set_event_schedule("spike", when="start", order=1)
    inputs.resetter["spike"].when = "groups"
    synapses = plastic(inputs, cells, rule)
    synapses.pre.when = "before_thresholds"
    return Model(b2.Network(inputs, cells, synapses), cells, synapses)


def trials(args: argparse.Namespace) -> Model:
    shared = args.variant == "shared"
    fire = np.tile(wl.FIRE_STEP, 1 if shared else args.trials)
    inputs = b2.NeuronGroup(
        len(fire), "x : 1\nfire : integer (constant)", threshold="fire == t_in_timesteps % 100", reset="x += 1"
    )
    inputs.fire = fire
    net, cells, synapses = feedforward(inputs, 2 * args.trials, wl.TRIALS_STDP)
    inputs.run_regularly("x = 0", dt=50 * ms, when="before_start")
    cells.run_regularly("v = 0; y = 0", dt=50 * ms, when="before_start")
    pre, post, w = wl.trial_synapses(args.trials, shared)
    synapses.connect(i=pre, j=post)
    synapses.w = w
    return Model(net, cells, synapses)


def layer(args: argparse.Namespace) -> Model:
    inputs = b2.NeuronGroup(wl.LAYER_SIZE, "x : 1", threshold="rand() < 0.01", reset="x += 1")
    net, cells, synapses = feedforward(inputs, wl.LAYER_SIZE, wl.LAYER_STDP)
    synapses.connect()
    synapses.w = "0.003 * rand()"
    return Model(net, cells, synapses)


def coba(args: argparse.Namespace) -> Model:
    equations = """
        dv/dt = ((-60 - v) - ge * v + gi * (-80 - v) + 20) / (20 * ms) : 1 (unless refractory)
        dge/dt = -ge / (5 * ms) : 1
        dgi/dt = -gi / (10 * ms) : 1
        n : integer"""
    cells = b2.NeuronGroup(
        4000, equations, threshold="v >= -50", reset="v = -60; n += 1", refractory=5 * ms, method="euler"
    )
    cells.v = "-60 + 10 * rand()"
    net = b2.Network(cells)
    for source, effect in (cells[:3200], "ge += 0.4"), (cells[3200:], "gi += 5.1"):
        synapses = b2.Synapses(source, cells, on_pre=effect, delay=0.8 * ms)
        synapses.connect(p=0.02)
        net.add(synapses)
    return Model(net, cells)


def brunel(args: argparse.Namespace) -> Model:
    learning = args.workload == "brunel"
    equations = "dv/dt = -v / (20 * ms) : 1 (unless refractory)\nn : integer"
    reset = "v = 0; n += 1"
    if learning:
        equations += "\ndx/dt = -x / (20 * ms) : 1\ndy/dt = -y / (20 * ms) : 1"
        reset += "; y += 1"
    cells = b2.NeuronGroup(10_000, equations, threshold="v >= 20", reset=reset, refractory=2 * ms, method="exact")
    net = b2.Network(cells)
    if args.variant == "builtin":
        net.add(b2.PoissonInput(cells, "v", 1000, 20 * Hz, 0.1, when="after_groups"))
    else:
        count = " + ".join(f"int(u > {edge})" for edge in wl.DRIVE_CDF)
        cells.run_regularly(f"u = rand()\nv += 0.1 * ({count})", when="after_groups")
    exc, inh, delay = cells[:8000], cells[8000:], 1.5 * ms
    pathways = [
        b2.Synapses(exc, inh if learning else cells, on_pre="v += 0.1", delay=delay),
        b2.Synapses(inh, cells, on_pre="v -= 0.5", delay=delay),
    ]
    stdp = plastic(exc, exc, wl.BRUNEL_STDP, delay=delay) if learning else None
    if stdp is not None:
        pathways.append(stdp)
    for synapses in pathways:
        synapses.connect(j="k for k in sample(N_post, p=0.1)")
    if stdp is not None:
        stdp.w = 0.1
        relay = b2.Synapses(exc, exc, on_pre="x_post += 1", delay=delay)  # the pre trace rises on arrival
        relay.connect(j="i")
        pathways.append(relay)
    for synapses in pathways:
        synapses.pre.when = "before_thresholds"
    net.add(pathways)
    return Model(net, cells, stdp)


def event_driven_stdp(source: Any, target: Any, rule: wl.Stdp, effect: str) -> Any:
    """Each synapse has its own trace of arrivals, and the target has `y`. Spikes of one step do not pair."""
    synapses = b2.Synapses(
        source,
        target,
        "w : 1\ndx/dt = -x / (20 * ms) : 1 (event-driven)",
        on_pre=f"{effect} += w; w = clip(w - {rule.a_minus} * y_post, 0, {rule.w_max}); x += 1",
        on_post=f"w = clip(w + {rule.a_plus} * x, 0, {rule.w_max})",
    )
    synapses.post.order = synapses.pre.order - 1
    return synapses


def hh(args: argparse.Namespace) -> Model:
    neuron = HH_BY_HAND if args.variant == "tuned" else HH
    cells = population(4000, neuron, "current = 10 : 1", method="exponential_euler")
    return Model(b2.Network(cells), cells)


def song(args: argparse.Namespace) -> Model:
    tuned = args.variant == "tuned"
    inputs = poisson_by_intervals(1000, "15 * Hz * t") if tuned else b2.PoissonGroup(1000, 15 * Hz)
    lif = Neuron("dv/dt = (-74 - v + current) / (10 * ms) : 1", "v >= -54", "v = -60", {"v": -74})
    equations = f"current = -g * v : 1\ndg/dt = -g / (5 * ms) : 1\n{POST_TRACE}"
    cell = population(1, lif, equations, "y += 1; n += 1", method="euler")
    synapses = event_driven_stdp(inputs, cell, wl.SONG_STDP, "g_post")
    synapses.connect()
    synapses.w = "0.01 * rand()"
    return Model(b2.Network(inputs, cell, synapses), cell, synapses)


def polychronous(args: argparse.Namespace) -> Model:
    cells = population(1000, IZHIKEVICH, f"current = 4.5 : 1\n{POST_TRACE}", "y += 1; n += 1", method="euler")
    cells.v = "-65 + 10 * rand()"
    synapses = event_driven_stdp(cells, cells, wl.POLYCHRONOUS_STDP, "v_post")
    synapses.connect(j="k for k in sample(N_post, p=0.1) if k != i")
    synapses.w = 0.05
    synapses.delay = "(1 + 19 * rand()) * ms"
    return Model(b2.Network(cells, synapses), cells, synapses)


def fly_brain(size: int) -> Any:
    equations = """
        dv/dt = (-52 - v + g) / (20 * ms) : 1 (unless refractory)
        dg/dt = -g / (5 * ms) : 1 (unless refractory)"""
    fly = Neuron(equations, "v > -45", "v = -52; g = 0", {"v": -52})
    return population(size, fly, "", refractory=2.2 * ms, method="exact")


def fly_brain_by_hand(size: int) -> Any:
    """Spares Brian2's test of refractoriness in each neuron and step. `v` is measured from rest.

    A reset leaves this neuron at rest, so to hold it there it is enough that its synapses deliver nothing.
    """
    # As variables these are float32. As literals they would be doubles.
    factors = {"keep_v": wl.FINE_DECAY, "keep_g": math.exp(-0.1 / 5), "gain": wl.coupling(0.1, 20, 5)}
    equations = ["v : 1", "g : 1", "wakes : integer", *(f"{name} : 1 (shared, constant)" for name in factors)]
    reset, step = "v = 0; g = 0; wakes = t_in_timesteps + 22", "v = keep_v * v + gain * g; g *= keep_g"
    return population(size, Neuron("\n".join(equations), "v > 7", reset, factors, step), "")


def connectome(args: argparse.Namespace) -> Model:
    size, tuned = 138_639, args.variant == "tuned"
    brain = fly_brain_by_hand(size) if tuned else fly_brain(size)
    gate = " * int(t_in_timesteps >= wakes_post)" if tuned else ""
    sugar = b2.PoissonGroup(20, 150 * Hz)
    drive = b2.Synapses(sugar, brain, on_pre=f"v_post += 68.75{gate}")
    drive.connect(j="i")
    # Sources of both signs have as many synapses each, so one projection holds them all.
    synapses = b2.Synapses(brain, brain, "w : 1 (constant)", on_pre=f"g_post += w{gate}", delay=1.8 * ms)
    synapses.connect(j=f"k for k in sample(N_post, p={(9_800_000 + 5_300_000) / size**2}) if k != i")
    synapses.w = "(2 * int(i < 90000) - 1) * clip(exp(-0.5 + 1.58 * randn()), 0.275, 300)"
    return Model(b2.Network(brain, sugar, drive, synapses), brain)


MODELS: dict[str, Callable[[argparse.Namespace], Model]] = {
    "trials": trials,
    "layer": layer,
    "coba": coba,
    "brunel": brunel,
    "brunel-static": brunel,
    "connectome": connectome,
    "hh": hh,
    "polychronous": polychronous,
    "song": song,
}
