"""Runs Spikelet and the installed peers in turn, checks that their rates agree, and prints the ratios."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
WORKLOADS = ("trials", "layer", "coba", "brunel-static", "brunel", "mnist")
# The rates of coba and mnist depend much on what was drawn.
RATE_TOLERANCE = dict.fromkeys(WORKLOADS, 0.05) | {"coba": 0.2, "mnist": 0.2}
TRIALS = 4096


class Peer(NamedTuple):
    module: str
    # For each workload, the settings that may be its best.
    cpu: dict[str, list[str]]
    cuda: dict[str, list[str]]
    has_threads: bool = True


class Timing(NamedTuple):
    loop_s: float
    build_s: float
    rate_hz: float
    settings: str


NETWORKS = {"coba": [""], "brunel-static": [""], "brunel": [""]}
LAYER_AND_NETWORKS = NETWORKS | {"layer": [""]}
JAX = {"trials": [f"--variant event --batch-axis={axis}" for axis in (0, -1)]}
TORCH = {"trials": ["--variant event"], "layer": ["--variant event"]}
BATCHES = [f"--batch {size} --images {size}" for size in (32, 128, 512)]
PEERS = {
    "annarchy": Peer("ANNarchy", LAYER_AND_NETWORKS, {}),
    "bindsnet": Peer("bindsnet", {"mnist": BATCHES}, {"mnist": BATCHES, "layer": [""]}),
    "brian2": Peer("brian2", LAYER_AND_NETWORKS | {"trials": ["", "--variant shared"]}, {}),
    "genn": Peer(
        "pygenn",
        LAYER_AND_NETWORKS | {"trials": ["", "--variant shared"]},
        LAYER_AND_NETWORKS | {"trials": ["--variant shared", "--variant batch"]},
        has_threads=False,
    ),
    "jax": Peer("jax", JAX, {"trials": [*JAX["trials"], "--variant dense"]}),
    "nest": Peer("nest", NETWORKS, {}),
    "torch": Peer("torch", TORCH, {name: ["--variant event", "--variant fused"] for name in TORCH}),
}


def last_line(command: Sequence[object]) -> str:
    words = [str(word) for word in command]
    # ANNarchy builds against the first Python on the path.
    environment = os.environ | {"PATH": f"{Path(words[0]).absolute().parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stderr}")
    return done.stdout.splitlines()[-1]


def interpreter_with(module: str, interpreters: Sequence[str]) -> str | None:
    probe = f"import importlib.util; print(importlib.util.find_spec({module!r}) is not None)"
    return next((python for python in interpreters if last_line([python, "-c", probe]) == "True"), None)


def time_spikelet(workload: str, args: argparse.Namespace) -> Timing:
    engine = "gpu" if args.device == "cuda" else "cpu"
    command = [args.spikelet, "bench", workload, "--json", "--engine", engine, "--runs", args.runs]
    line = json.loads(last_line([*command, "--threads", args.threads]))
    rates = line["rates_hz"]
    # Peers give the mean of all neurons, of which four in five excite. For mnist they count only those.
    rate = rates["exc"] if workload == "mnist" else rates.get("out") or 0.8 * rates["exc"] + 0.2 * rates["inh"]
    images = line["phases"][0]["episodes"] if workload == "mnist" else 1
    return Timing(line["loop_seconds"] / images, line["build_seconds"], rate, line["adapter"] or "")


def time_peer(name: str, python: str, workload: str, args: argparse.Namespace) -> Iterator[Timing]:
    peer, on_cpu = PEERS[name], args.device == "cpu"
    for variant in (peer.cpu if on_cpu else peer.cuda).get(workload, []):
        for threads in sorted({1, args.threads}) if on_cpu and peer.has_threads else [1]:
            settings = f"{variant} --threads {threads}".split()
            common = ["--device", args.device, "--repeats", args.runs, "--trials", TRIALS]
            line = json.loads(last_line([python, HERE / f"peer_{name}.py", workload, *common, *settings]))
            yield Timing(line["loop_s"], line["build_s"], line["rate_hz"], " ".join(settings))


def show(workload: str, name: str, timing: Timing, ours: Timing) -> bool:
    """Prints a row, and returns whether the rates agree."""
    agrees = abs(timing.rate_hz - ours.rate_hz) <= RATE_TOLERANCE[workload] * ours.rate_hz
    figures = f"{timing.loop_s:10.5f} {timing.loop_s / ours.loop_s:7.1f} {timing.build_s:9.2f} {timing.rate_hz:9.2f}"
    print(f"{workload:13} {name:9} {figures}  {timing.settings}{'' if agrees else '  RATES DIFFER'}", flush=True)
    return agrees


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    cli.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    cli.add_argument("--python", nargs="+", default=[sys.executable], help="interpreters in which to look for peers")
    cli.add_argument("--spikelet", default=HERE / "../../target/release/spikelet")
    cli.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    cli.add_argument("--threads", type=int, default=os.cpu_count())
    cli.add_argument("--runs", type=int, default=3)
    args = cli.parse_args()
    found = {name: python for name in args.peers if (python := interpreter_with(PEERS[name].module, args.python))}
    print("not installed:", ", ".join(name for name in args.peers if name not in found) or "none")
    print("workload      simulator   loop (s)   ratio build (s) rate (Hz)  best settings")
    agreements = []
    for workload in args.workloads:
        ours = time_spikelet(workload, args)
        show(workload, "spikelet", ours, ours)
        for name, python in found.items():
            if best := min(time_peer(name, python, workload, args), default=None):
                agreements.append(show(workload, name, best, ours))
    if not all(agreements):
        sys.exit("some rates differ, so those ratios compare different work")


if __name__ == "__main__":
    main()
