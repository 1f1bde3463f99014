"""Times each feature in a small and a large network, through the command, Rust and Python.

A time runs from reading the model file to the saved results.
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import tempfile
import time
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import spikelet as sk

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
STDP = "rule = 'stdp'"
FEATURES = {
    "lif": [],
    "alif": neuron("alif", 1.17),
    "adlif": neuron("adlif", 1.25),
    "izhikevich": neuron("izhikevich", 9),
    "adex": neuron("adex", 830),
    "hh": neuron("hh", 7),
    "if": neuron("if", 0.02),
    "fixed point": ["fixed_point={ format = 'Q4.12', compare = false }", f"{P}weight=3e-4"],
    "lif, rk4": [f"{OUT}method=rk4"],
    "noise": [f"{OUT}params.i_noise=0.3"],
    "conductance": [f"{P}synapse={{ kind = 'conductance', tau = 5.0, reversal = 2.0 }}"],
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


def each_face(changes: list[str], binaries: Path) -> list[float]:
    """The command's time includes starting its process."""

    def call(program: str, *arguments: str) -> str:
        return subprocess.check_output([binaries / program, *arguments], text=True)

    keys, overrides = as_keys(changes), [f"--set={change}" for change in changes]
    times = [
        seconds(lambda: call("spikelet", "run", "model.toml", "--out=out/command", *overrides)),
        float(call("examples/run_file", "model.toml", "out/rust", *changes).split()[-1]),
        seconds(lambda: sk.run("model.toml", set=keys, out="out/python")),
    ]
    digests = {json.loads(summary.read_text())["digest"] for summary in Path("out").glob("*/summary.json")}
    if len(digests) != 1:
        raise SystemExit(f"the three disagree on {changes}")
    shutil.rmtree("out")
    return times


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("features", nargs="*", default=list(FEATURES))
    cli.add_argument("--binaries", type=Path, default=Path(__file__).parent / "../target/release")
    cli.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    cli.add_argument("--runs", type=int, default=3)
    args = cli.parse_args()
    binaries = args.binaries.resolve()
    warnings.simplefilter("ignore", sk.DiagnosisWarning)
    for name in args.sizes:
        size = SIZES[name]
        print(f"{name + ' (s)':32} {'command':>8} {'Rust':>8} {'Python':>8}")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_data(**size)
            for feature in args.features:
                changes = [
                    change.replace("SIZE", str(size["size"])).replace("EPISODE", str(size["duration"] / SAMPLES))
                    for change in FEATURES[feature]
                ]
                runs = [each_face(changes, binaries) for _ in range(args.runs)]
                print(f"{feature:32}", *(f"{median:8.3f}" for median in np.median(runs, axis=0)), flush=True)


if __name__ == "__main__":
    main()
