"""Times the Python package: the workloads beside the command, single calls, and a large edge list."""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import spikelet as sk

ROOT = Path(__file__).parent.parent


def workloads(names: list[str], command: Path, runs: int) -> None:
    for name in names:
        path, ratios = ROOT / f"workloads/{name}.toml", []
        for _ in range(runs):
            with tempfile.TemporaryDirectory() as out:
                subprocess.run([command, "run", path, "--engine", "cpu", "--out", out], capture_output=True, check=True)
                theirs = json.loads(Path(out, "summary.json").read_text())["loop_seconds"]
            ratios.append(sk.run(path, engine="cpu").summary["loop_seconds"] / theirs)
        print(f"{name:14} {statistics.median(ratios):.3f} of the command's time")


def calls(inputs: int, neurons: int, number: int) -> None:
    model = sk.Model(dt=1.0, duration=1e9)
    x, out = model.input("x", inputs, feed="spikes"), model.population("out", neurons)
    model.connect(x, out, weight=sk.uniform(0.0, 10 / inputs), plasticity=sk.stdp(lr=10 / inputs))
    simulation, counts = sk.Simulation(model, engine="cpu"), np.float32(np.arange(inputs) % 40 == 0)
    timed: dict[str, Callable[[], object]] = {
        "feed": lambda: simulation.feed(x, counts),
        "feed and step": lambda: [simulation.feed(x, counts), simulation.step()],  # type: ignore[func-returns-value]
        "spikes": lambda: simulation.spikes(out),
        "state": lambda: simulation.state("out.v"),
        "set_state": lambda: simulation.set_state("out.v", np.zeros(neurons)),
    }
    if inputs * neurons < 1000:
        weights, snapshot = simulation.weights("x_out"), simulation.snapshot()
        timed |= {"weights": lambda: simulation.weights("x_out"), "snapshot": simulation.snapshot}
        timed |= {"set_weights": lambda: simulation.set_weights("x_out", weights)}
        timed |= {"restore": lambda: simulation.restore(snapshot)}
    for name, call in timed.items():
        seconds = statistics.median(timeit.repeat(call, number=number, repeat=5)) / number
        print(f"{inputs} x {neurons}, {name:14} {1e6 * seconds:8.1f} us")


def reward_agents(agents: int = 256, states: int = 162, actions: int = 2, number: int = 300) -> None:
    """One step of agents that each see one state and learn by reward, beside the same equations in NumPy."""
    rng = np.random.default_rng(0)
    sights = itertools.cycle(np.eye(states, dtype=np.float32)[rng.integers(states, size=(50, agents))])
    reward = rng.normal(0, 0.01, (agents, 1)).astype(np.float32)

    model = sk.Model(dt=1.0, duration=1e6, trials=agents)
    x, out = model.input("x", states, feed="spikes"), model.population("out", actions)
    model.input("reward", 1, feed="values")
    model.connect(x, out, weight=sk.uniform(0.0, 0.3), plasticity=sk.stdp(reward="reward", tau_eligibility=50.0))
    simulation = sk.Simulation(model, engine="cpu")

    def in_spikelet() -> None:
        simulation.feed(x, next(sights))
        simulation.feed("reward", reward)
        simulation.step()
        simulation.spikes(out)

    # NumPy is fastest with the longest axes last.
    weights = rng.uniform(0, 0.3, (actions, agents, states)).astype(np.float32)
    eligibility, pre = np.zeros_like(weights), np.zeros_like(weights[0])
    v, post = np.zeros((2, actions, agents), np.float32)

    def in_numpy() -> None:
        seen = next(sights)
        for variable, tau in (v, 20), (pre, 20), (post, 20), (eligibility, 50):
            variable *= math.exp(-1 / tau)
        v[:] += np.einsum("ats,ts->at", weights, seen)
        fired = v >= 1
        v[fired] = 0
        eligibility[:] += (np.float32(1e-3) * fired)[..., None] * pre - (1.2e-3 * post)[..., None] * seen
        pre[:] += seen
        post[:] += fired
        np.clip(weights + reward * eligibility, 0, 1, out=weights)

    for name, step in ("Spikelet", in_spikelet), ("NumPy", in_numpy):
        seconds = statistics.median(timeit.repeat(step, number=number, repeat=5)) / number
        print(f"a step of {agents} reward agents in {name}: {1e3 * seconds:.2f} ms")


def edge_list(runs: int, synapses: int, neurons: int = 20_000) -> None:
    rng = np.random.default_rng(0)
    edges = {"pre": rng.integers(neurons, size=synapses), "post": rng.integers(neurons, size=synapses)}
    for columns in (["weight"], ["weight", "delay"]):
        times, values = [], {name: rng.uniform(1, 5, synapses) for name in columns}
        for _ in range(runs):
            start, model = time.perf_counter(), sk.Model(dt=1.0, duration=10.0)
            model.connect(cells := model.population("cells", neurons), cells, edges | values)
            sk.Simulation(model, engine="cpu").step()
            times.append(time.perf_counter() - start)
        print(f"{synapses:,} unsorted edges with {' and '.join(columns)}: {statistics.median(times):.2f} s")


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--spikelet", type=Path, default=ROOT / "target/release/spikelet")
    cli.add_argument("--runs", type=int, default=7)
    cli.add_argument("--synapses", type=int, default=10_000_000)
    cli.add_argument("--workloads", nargs="+", default=["trials", "layer", "coba", "brunel-static", "brunel"])
    args = cli.parse_args()
    calls(40, 2, 20_000)
    calls(4000, 4000, 200)
    reward_agents()
    edge_list(3, args.synapses)
    workloads(args.workloads, args.spikelet, args.runs)


if __name__ == "__main__":
    main()
