"""Times each feature in a small and a large network, to show which lag behind."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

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
}


def loop_seconds(size: str, changes: list[str], args: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory() as folder:
        model, out = Path(folder, "model.toml"), Path(folder, "out")
        model.write_text(MODEL.format(**SIZES[size]))
        command = [args.spikelet, "run", model, "--engine", args.engine, "--out", out]
        subprocess.run(command + [f"--set={change}" for change in changes], stdout=subprocess.DEVNULL, check=True)
        return float(json.loads((out / "summary.json").read_text())["loop_seconds"])


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("features", nargs="*", default=list(FEATURES))
    cli.add_argument("--spikelet", default=Path(__file__).parent / "../target/release/spikelet")
    cli.add_argument("--engine", default="cpu")
    cli.add_argument("--runs", type=int, default=3)
    args = cli.parse_args()
    print(f"{'loop (s)':32}", *(f"{size:>8}" for size in SIZES))
    for name in args.features:
        medians = (
            statistics.median(loop_seconds(size, FEATURES[name], args) for _ in range(args.runs)) for size in SIZES
        )
        print(f"{name:32}", *(f"{median:8.3f}" for median in medians), flush=True)


if __name__ == "__main__":
    main()
