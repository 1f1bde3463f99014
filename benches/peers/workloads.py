"""Parameters, command line and output shared by the peer benchmarks (times in ms).

Where a pre and a post spike fall in the same step, the pre spike counts as first.
"""

import argparse
import json
import math
import resource
import statistics
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turns import READY

Floats = NDArray[np.float32]


class Stdp(NamedTuple):
    a_plus: float
    a_minus: float
    w_max: float


class Run(NamedTuple):
    loop_s: float
    build_s: float
    rate_hz: float
    mean_weight: float | None = None


DECAY = math.exp(-1 / 20)  # membrane and traces, per 1 ms step
FINE_DECAY = math.exp(-0.1 / 20)  # the same per 0.1 ms step
TRIALS_STDP = Stdp(0.001, 0.0012, 1.0)
LAYER_STDP = Stdp(1e-5, 1.2e-5, 0.003)
BRUNEL_STDP = Stdp(0.001, 0.00105, 0.3)
POLYCHRONOUS_STDP = Stdp(1e-4, 1.2e-4, 0.1)
SONG_STDP = Stdp(1e-4, 1.05e-4, 0.01)
LAYER_SIZE = 4096
STEPS = {
    "trials": 20_000,
    "layer": 1_000,
    "coba": 100_000,
    "brunel": 10_000,
    "brunel-static": 10_000,
    "microcircuit": 10_000,
    "connectome": 10_000,
    "hh": 5_000,
    "polychronous": 50_000,
    "song": 1_000_000,
}
# The step at which each of the 40 inputs fires in a 100-step epoch (A, then B).
FIRE_STEP = np.r_[15 + np.arange(20) // 5, 80 + np.arange(20) // 7]
# Brunel's drive is Poisson(2) a step: count the entries below one uniform draw.
DRIVE_CDF = np.cumsum([math.exp(-2) * 2**k / math.factorial(k) for k in range(11)])


def coupling(dt: float, tau_m: float, tau: float) -> float:
    """What a unit of decaying input, in the units of `v`, adds to `v` in one exact step."""
    return tau / (tau - tau_m) * (math.exp(-dt / tau) - math.exp(-dt / tau_m))


def trial_weights(trials: int) -> Floats:
    """Initial weights, indexed [trial, input, neuron]."""
    return np.random.default_rng(0).uniform(0.05, 0.4, (trials, 40, 2)).astype(np.float32)


def trial_synapses(trials: int, shared: bool) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
    """All trials as one network: (pre, post, weight), sorted by pre.

    The network is block diagonal, or with `shared` all trials listen to the same 40 inputs.
    """
    trial, source, target = np.indices((trials, 40, 2)).reshape(3, -1)
    pre = source if shared else 40 * trial + source
    order = np.argsort(pre, kind="stable")
    return pre[order], (2 * trial + target)[order], trial_weights(trials).ravel()[order]


def trial_patterns() -> Floats:
    """Input spikes, indexed [pattern, step, input]."""
    return (np.arange(100)[:, None] == FIRE_STEP).astype(np.float32).reshape(2, 50, 40)


def layer_weights() -> Floats:
    """Initial weights, indexed [input, neuron]."""
    return np.random.default_rng(0).random((LAYER_SIZE, LAYER_SIZE), np.float32) * np.float32(0.003)


def parser(
    workloads: Sequence[str], variants: Sequence[str] = ("default",), devices: Sequence[str] = ("cpu",)
) -> argparse.ArgumentParser:
    cli = argparse.ArgumentParser()
    cli.add_argument("workload", choices=workloads)
    cli.add_argument("--trials", type=int, default=1)
    cli.add_argument("--threads", type=int, default=1)
    cli.add_argument("--device", choices=devices, default="cpu")
    cli.add_argument("--variant", choices=variants, default=variants[0])
    cli.add_argument("--repeats", type=int, default=3, help="loop_s is the median of these")
    cli.add_argument("--fraction", type=float, default=1.0, help="run this share of the steps and scale loop_s up")
    cli.add_argument("--wait", action="store_true", help="once built, wait for a line of input before any timing")
    return cli


def await_turn(args: argparse.Namespace) -> None:
    """Lets many peers import and compile at once, and yet be timed one at a time."""
    if args.wait:
        print(READY, flush=True)
        if not sys.stdin.readline():
            sys.exit("no turn was given")


def steps(args: argparse.Namespace) -> int:
    return round(STEPS[args.workload] * args.fraction)


def report(peer: str, version: str, args: argparse.Namespace, runs: Sequence[Run], **extra: object) -> None:
    """Print one JSON line. build_s is the first run's, so it includes any compilation."""
    loops = [run.loop_s / args.fraction for run in runs]
    line = {
        "peer": peer,
        "version": version,
        "workload": args.workload,
        "loop_s": statistics.median(loops),
        "build_s": runs[0].build_s,
        "rate_hz": runs[-1].rate_hz,
        "mean_weight": runs[-1].mean_weight,
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "loops_s": [round(loop, 5) for loop in loops],
    }
    options = {key: getattr(args, key) for key in ("trials", "threads", "device", "variant", "fraction")}
    print(json.dumps(line | options | extra))
