"""Times each feature in a small and a large network, through the command, Rust and Python.

A time runs from reading the model file to the saved results. With --brian2, the same network also runs in Brian2 (C++
standalone, f32), and a ratio is its time over ours. Its time is that of its compiled program, which builds the network,
runs it and writes all its arrays, plus what NumPy takes to read data files and lay out given synapses. Starting Python,
generating code and compiling are left out. The last ratio is that of the two loops alone.
"""

import argparse
import contextlib
import json
import math
import os
import shutil
import subprocess
import tempfile
import time
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import spikelet as sk

BRIAN2_SCRIPT = Path(__file__).resolve().parent / "peers/peer_brian2_features.py"

# The bias makes the neurons fire near 20 Hz, and the weights are too weak to change that much.
MODEL = """
dt = 0.1
duration = {duration}
inputs.x = {{ size = {size}, shape = [{side}, {side}, 8], poisson = 20.0 }}
inputs.reward = {{ size = 1, poisson = 5.0 }}
populations.out = {{ size = {size}, shape = [{side}, {side}, 8], params = {{ bias = 1.09 }}, init.v.uniform = [0, 1] }}
projections.p = {{ from = "x", to = "out", connect.probability = 0.1, delay = 1.0, weight.uniform = [1e-5, 1e-4] }}
record = {{}}
"""
SIZES = {"small": {"side": 5, "size": 200, "duration": 10_000}, "large": {"side": 30, "size": 7200, "duration": 500}}
OUT, P = "populations.out.", "projections.p."


def neuron(model: str, bias: float, *more: str) -> list[str]:
    return [f"{OUT}model={model}", f"{OUT}params.bias={bias}", f"{OUT}init={{}}", *more]


def rule(keys: str, *more: str) -> list[str]:
    return [f"{P}plasticity={{ lr = 1e-3, w_max = 2e-4, {keys} }}", *more]


def source(keys: str) -> list[str]:
    return [f"inputs.x={{ size = SIZE, {keys} }}"]


def samples(keys: str, *more: str) -> list[str]:
    return [*source(f"features = 'samples.csv', {keys}"), "duration=EPISODE", *more]


SAMPLES = 50
EULER, EXPONENTIAL_EULER = f"{OUT}method=euler", f"{OUT}method=exponential_euler"
STDP = "rule = 'stdp'"
FEATURES = {
    "lif": [],
    "alif": neuron("alif", 1.17),
    "adlif": neuron("adlif", 1.25),
    # Brian2 lacks the default method for nonlinear equations, so these rows name one that both have.
    "izhikevich, by Euler": neuron("izhikevich", 9, EULER),
    "adex, by Euler": neuron("adex", 830, EULER),
    "hh, by exponential Euler": neuron("hh", 7, EXPONENTIAL_EULER),
    "if": neuron("if", 0.02),
    "fixed point": ["fixed_point={ format = 'Q4.12', compare = false }", f"{P}weight=3e-4"],
    "lif, rk4": [f"{OUT}method=rk4"],
    "noise": [f"{OUT}params.i_noise=0.3"],
    "conductance, by exponential Euler": [
        f"{P}synapse={{ kind = 'conductance', tau = 5.0, reversal = 2.0 }}",
        EXPONENTIAL_EULER,
    ],
    "short-term plasticity": [f"{P}short_term={{ u = 0.5, tau_rec = 100.0, tau_facil = 50.0 }}"],
    "a delay for each synapse": [f"{P}delay={{ uniform = [0.5, 2.5] }}"],
    "0.1 Hz": ["inputs.x.poisson=0.1", f"{OUT}params.bias=0"],
    "400 Hz": ["inputs.x.poisson=400", f"{OUT}params.bias=8"],
    "recording spikes and v": ["record={ spikes = ['out'], state = [{ of = 'out.v', every = 10 }] }"],
    "stdp": rule(STDP),
    "stdp, soft and nearest": rule(f"{STDP}, bounds = 'soft', pairing = 'nearest'"),
    "triplet": rule("rule = 'triplet', a3_plus = 1e-3, a3_minus = 1e-3, tau_pre_slow = 99, tau_post_slow = 99"),
    "inhibitory": rule("rule = 'inhibitory', target_rate = 20", f"{P}sign=-1"),
    "stdp, a delay for each synapse": rule(STDP, f"{P}delay={{ uniform = [0.5, 2.5] }}"),
    "reward with eligibility": rule(f"{STDP}, reward = 'reward', tau_eligibility = 500"),
    "reward without eligibility": rule(f"{STDP}, reward = 'reward', tau_reward = 200"),
    "own rule": rule(
        "rule = 'own'", "rules.own={ up = 'x * v * 1e-3', down = 'y * pre * 1e-3', source_traces.pre = 20 }"
    ),
    "convolution": [f"{P}connect={{ kernel = 5, padding = 2 }}"],
    "convolution, stdp": rule(STDP, f"{P}connect={{ kernel = 5, padding = 2 }}"),
    "winner-take-all": [f"{OUT}winner_take_all=true"],
    "8 trials": ["trials=8"],
    "a sweep of 8": ["sweep={ 'out.tau_m' = { from = 15, to = 25, count = 8 } }"],
    "a wave": source("wave = { kind = 'sine', frequency = 8, mean = 1 }, poisson = 20"),
    "spikes from CSV": source("spikes = 'spikes.csv'"),
    "spikes from NPY": source("spikes = 'spikes.npy'"),
    "edges from CSV": ["projections.p={ from = 'x', to = 'out', connect.file = 'edges.csv' }"],
    "edges from NPY": ["projections.p={ from = 'x', to = 'out', connect.file = 'edges.npy' }"],
    "rate code from CSV": samples("max_rate = 40"),
    "latency code": samples("code = 'latency'"),
    "direct code": samples("code = 'direct', amplitude = 0.01"),
    "mini-batches": samples(
        "max_rate = 40", *rule(STDP), "phases=[{ name = 'a', batch = { size = 10, reduce = 'sum' } }]"
    ),
    "linear readout": samples(
        "max_rate = 40",
        "readout={ population = 'out', labels = 'labels.csv', classifier = 'linear' }",
        "phases=[{ name = 'a', frozen = true, readout = 'label' }, { name = 'b', frozen = true, readout = 'test' }]",
    ),
    "saving weights": rule(STDP, "record.weights=['p']"),
    "loading weights": rule(STDP, "load=trained"),
}


def write_data(size: int, duration: int, side: int) -> None:
    """Files with as many spikes and synapses as the model draws."""
    Path("model.toml").write_text(MODEL.format(size=size, duration=duration, side=side))
    rng, spikes, edges = np.random.default_rng(0), size * duration // 50, size * size // 10
    pre, post, neuron = (rng.integers(size, size=count) for count in (edges, edges, spikes))
    for name, columns in {
        "spikes": {"time": rng.uniform(0, duration - 1, spikes), "neuron": neuron},
        "edges": {"pre": pre, "post": post, "weight": rng.uniform(1e-5, 1e-4, edges)},
    }.items():
        np.save(
            name, np.rec.fromarrays(list(columns.values()), [(key, column.dtype) for key, column in columns.items()])
        )
        np.savetxt(f"{name}.csv", np.stack(list(columns.values()), 1), "%.7g", ",", header=",".join(columns))
    np.savetxt("samples.csv", rng.random((SAMPLES, size)), "%.4f", ",")
    np.savetxt("labels.csv", np.arange(SAMPLES) % 5, "%d")
    sk.run("model.toml", set=as_keys(FEATURES["saving weights"]), out="trained")


def as_keys(changes: list[str]) -> dict[str, object]:
    pairs = (change.split("=", 1) for change in changes)
    return {
        key: text if text.isidentifier() and text != "true" else tomllib.loads(f"x={text}")["x"] for key, text in pairs
    }


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Times(NamedTuple):
    command: float
    rust: float
    python: float
    # The command's steps alone.
    loop: float


class Brian2(NamedTuple):
    total_s: float
    loop_s: float
    rate_hz: float
    mean_weight: float | None


def each_face(changes: list[str], binaries: Path) -> Times:
    """The command's time includes starting its process."""

    def call(program: str, *arguments: str) -> str:
        return subprocess.check_output([binaries / program, *arguments], text=True)

    keys, overrides = as_keys(changes), [f"--set={change}" for change in changes]
    command = seconds(lambda: call("spikelet", "run", "model.toml", "--out=out/command", *overrides))
    rust = float(call("examples/run_file", "model.toml", "out/rust", *changes).split()[-1])
    python = seconds(lambda: sk.run("model.toml", set=keys, out="out/python"))
    summaries = {path.parent.name: json.loads(path.read_text()) for path in Path("out").glob("*/summary.json")}
    if len({summary["digest"] for summary in summaries.values()}) != 1:
        raise SystemExit(f"the three disagree on {changes}")
    shutil.rmtree("out")
    return Times(command, rust, python, summaries["command"]["loop_seconds"])


def difference(ours: sk.Results, theirs: Brian2, size: int, episode: float, is_rewarded: bool) -> str:
    """Says how the two runs differ by more than their draws explain, if they do."""
    rate = ours.summary["rates_hz"]["out"]
    # A neuron's initial value decides up to one spike in each episode.
    if not abs(theirs.rate_hz - rate) <= 0.02 * rate + 1000 / (episode * math.sqrt(size)):
        return f"RATES DIFFER: {rate:.4g} Hz, and {theirs.rate_hz:.4g} in Brian2"
    # The weights hardly move the rate, so a wrong rule shows only here.
    if theirs.mean_weight is not None:
        weights = ours["p.weights"].astype(np.float64)
        # Those onto one neuron move together, and all of them follow the number of rewards.
        allowed = 3 * weights.std() / math.sqrt(min(size, weights.size)) + (1.2e-5 if is_rewarded else 2e-6)
        if not abs(theirs.mean_weight - weights.mean()) <= allowed:
            return f"WEIGHTS DIFFER: {weights.mean():.4g}, and {theirs.mean_weight:.4g} in Brian2"
    return ""


def beside_brian2(changes: list[str], times: Times, args: argparse.Namespace) -> tuple[str, str]:
    """The further cells of a row, and any difference between the two simulators' results."""

    def brian2(threads: int) -> Brian2 | None:
        options = [f"--threads={threads}", f"--repeats={args.runs}"]
        line = json.loads(subprocess.check_output([args.brian2, BRIAN2_SCRIPT, path, *options]).splitlines()[-1])
        return line and Brian2(**line)

    keys = as_keys(changes)
    with tempfile.TemporaryDirectory() as folder:
        learned = {"record.weights": ["p"]} if f"{P}plasticity" in keys else {}
        ours, path = sk.run("model.toml", set=keys | learned, out=folder), Path(folder, "model.toml")
        runs = list(filter(None, map(brian2, args.brian2_threads)))
        if not runs:
            return cells(["-"] * 5), ""
        best, model = min(runs), tomllib.loads(path.read_text())
        is_rewarded = "reward" in model["projections"]["p"].get("plasticity", {})
        problem = difference(ours, best, model["populations"]["out"]["size"], model["duration"], is_rewarded)
    ratios = [best.total_s / time for time in times[:3]] + [min(run.loop_s for run in runs) / times.loop]
    return cells([f"{best.total_s:.3f}", *(f"{ratio:.2f}" for ratio in ratios)]), problem


def cells(texts: list[str]) -> str:
    return " ".join(f"{text:>8}" for text in texts)


def program(name: str) -> Path:
    """Absolute, since the work is done in another folder."""
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"there is no program at {name}")
    return Path(path).absolute()


def arguments() -> argparse.Namespace:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("features", nargs="*", default=list(FEATURES))
    cli.add_argument("--binaries", type=Path, default=Path(__file__).parent / "../target/release")
    cli.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    cli.add_argument("--runs", type=int, default=3)
    cli.add_argument("--brian2", type=program, metavar="PYTHON", help="an interpreter that has Brian2")
    cli.add_argument(
        "--brian2-threads",
        nargs="+",
        type=int,
        default=sorted({1, os.cpu_count() or 1}),
        help="Brian2 is compiled for each of these counts, and its best time is taken; by default one and all",
    )
    args = cli.parse_args()
    if unknown := [feature for feature in args.features if feature not in FEATURES]:
        cli.error(f"there is no feature {unknown[0]!r}; choose from {', '.join(map(repr, FEATURES))}")
    return args


def changes_of(feature: str, size: dict[str, int]) -> list[str]:
    return [
        change.replace("SIZE", str(size["size"])).replace("EPISODE", str(size["duration"] / SAMPLES))
        for change in FEATURES[feature]
    ]


def main() -> None:
    args = arguments()
    binaries, all_agree = args.binaries.resolve(), True
    headings = ["command", "Rust", "Python"] + ["Brian2", "/command", "/Rust", "/Python", "loops"] * bool(args.brian2)
    warnings.simplefilter("ignore", sk.DiagnosisWarning)
    for name in args.sizes:
        print(f"{name + ' (s)':34}", cells(headings))
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_data(**SIZES[name])
            for feature in args.features:
                changes = changes_of(feature, SIZES[name])
                times = Times(*np.median([each_face(changes, binaries) for _ in range(args.runs)], axis=0))
                more, problem = beside_brian2(changes, times, args) if args.brian2 else ("", "")
                all_agree &= not problem
                row = f"{feature:34} {cells([f'{time:.3f}' for time in times[:3]])} {more}  {problem}"
                print(row.rstrip(), flush=True)
    if not all_agree:
        raise SystemExit("some results differ from Brian2's, so those ratios compare different work")


if __name__ == "__main__":
    main()
