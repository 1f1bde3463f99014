"""Runs Spikelet and the installed peers in turn, checks that their rates agree, and prints the ratios."""

import argparse
import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from turns import NO_TIME, Job, Limits, Outcome, run_all

HERE = Path(__file__).parent
# The most telling first.
WORKLOADS = (
    *("microcircuit", "trials", "layer", "coba", "brunel-static", "brunel", "mnist"),
    *("connectome", "hh", "polychronous", "song"),
)
# The rates of these depend much on what was drawn.
RATE_TOLERANCE = dict.fromkeys(WORKLOADS, 0.05) | {"coba": 0.2, "mnist": 0.2, "song": 0.2, "connectome": 0.5}
TRIALS = 4096
LOG_TAIL = 1500


class Peer(NamedTuple):
    module: str
    # For each workload, the settings that may be its best, the likeliest first.
    cpu: dict[str, list[str]]
    cuda: dict[str, list[str]]
    has_threads: bool = True
    # Whether it can build beside others, and then wait to be timed.
    waits: bool = True


class Timing(NamedTuple):
    loop_s: float
    build_s: float
    rate_hz: float
    settings: str


NETWORKS = {"coba": [""], "brunel-static": [""], "brunel": [""]}
LAYER_AND_NETWORKS = NETWORKS | {"layer": [""]}
GENN_CPU = LAYER_AND_NETWORKS | {
    "trials": ["", "--variant shared"],
    "microcircuit": ["--narrow"],
    **{name: [""] for name in ("connectome", "hh", "polychronous", "song")},
}
GENN_CUDA = {
    "microcircuit": ["--narrow", "--block-size 128 --narrow", "", "--narrow --spike-threads 32"],
    "trials": [f"--variant shared --batch {size}" for size in (512, 128)],
    "layer": ["", "--block-size 128"],
    **{name: ["--narrow", "--narrow --spike-threads 32"] for name in NETWORKS},
    "connectome": ["", "--spike-threads 8"],
    "hh": [""],
    "polychronous": ["--narrow"],
    "song": ["--repeats 1"],  # a million launches of each kernel make one run long and steady
}
BRIAN2 = LAYER_AND_NETWORKS | {
    "trials": ["", "--variant shared"],
    "polychronous": [""],
    **{name: ["--variant tuned", ""] for name in ("connectome", "hh", "song")},
}
JAX = {"trials": [f"--variant event --batch-axis={axis}" for axis in (0, -1)]}
JAX_CUDA = {"trials": ["--variant dense --batch-axis=-1", "--variant event --batch-axis=-1", "--variant dense"]}
TORCH = {"trials": ["--variant event"], "layer": ["--variant event"]}
TORCH_CUDA = {"trials": ["--variant event", "--variant fused"], "layer": ["--variant fused", "--variant event"]}
BATCHES = [f"--batch {size} --images {size}" for size in (512, 128, 32)]
# The strongest first.
PEERS = {
    "genn": Peer("pygenn", GENN_CPU, GENN_CUDA, has_threads=False),
    "jax": Peer("jax", JAX, JAX_CUDA),
    "torch": Peer("torch", TORCH, TORCH_CUDA),
    "brian2": Peer("brian2", BRIAN2, {}, waits=False),
    "annarchy": Peer("ANNarchy", LAYER_AND_NETWORKS, {}, waits=False),
    "nest": Peer("nest", NETWORKS, {}, waits=False),
    "bindsnet": Peer("bindsnet", {"mnist": BATCHES}, {"mnist": BATCHES, "layer": [""]}),
}


def output_of(command: Sequence[str]) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"{command[0]} could not be run: {error}")


def interpreter_with(module: str, interpreters: Sequence[str]) -> str | None:
    probe = f"import importlib.util; print(importlib.util.find_spec({module!r}) is not None)"
    return next((python for python in interpreters if output_of([python, "-c", probe]).endswith("True\n")), None)


def hardware_adapters(spikelet: str) -> list[str]:
    return re.findall(r"^#\d+ (.+)\n +kind +hardware$", output_of([spikelet, "devices"]), re.MULTILINE)


def spikelet_job(workload: str, args: argparse.Namespace) -> Job:
    options = f"--json --engine {'gpu' if args.device == 'cuda' else 'cpu'} --runs {args.runs} --threads {args.threads}"
    return Job(workload, "spikelet", "", [args.spikelet, "bench", workload, *options.split()], waits=False)


def peer_jobs(name: str, python: str, workload: str, args: argparse.Namespace) -> Iterator[Job]:
    peer, on_cpu = PEERS[name], args.device == "cpu"
    common = f"{workload} --device {args.device} --repeats {args.runs} --trials {TRIALS} {'--wait' * peer.waits}"
    threads = [f"--threads {count}" for count in sorted({1, args.threads})] if on_cpu and peer.has_threads else [""]
    for variant in (peer.cpu if on_cpu else peer.cuda).get(workload, []):
        for settings in (f"{variant} {option}".strip() for option in threads):
            command = [python, str(HERE / f"peer_{name}.py"), *common.split(), *settings.split()]
            yield Job(workload, name, settings, command, peer.waits)


def plan(found: dict[str, str], args: argparse.Namespace) -> list[Job]:
    """Rivals run close in time, which evens out a noisy machine. With a budget, what matters most runs first."""
    ranked: list[tuple[tuple[bool, int], Job]] = []
    for workload in args.workloads:
        if not args.peers_only:
            ranked.append(((False, -1), spikelet_job(workload, args)))
        for name, python in found.items():
            jobs = peer_jobs(name, python, workload, args)
            ranked += [((name == "bindsnet", place), job) for place, job in enumerate(jobs)]
    if args.budget is not None:
        ranked.sort(key=lambda pair: pair[0])
    return [job for _, job in ranked]


def spikelet_timing(workload: str, line: dict[str, Any]) -> Timing:
    # Peers give the mean rate of all neurons. For mnist they count only those that excite, and time one image.
    sizes = {name: population["size"] for name, population in line["network"]["populations"].items()}
    rate = sum(size * line["rates_hz"][name] for name, size in sizes.items()) / sum(sizes.values())
    rate, images = (line["rates_hz"]["exc"], line["phases"][0]["episodes"]) if workload == "mnist" else (rate, 1)
    return Timing(line["loop_seconds"] / images, line["build_seconds"], rate, line["adapter"] or "")


def timing_of(outcome: Outcome) -> Timing | None:
    job, line = outcome.job, outcome.result
    if line is None or outcome.problem:
        return None
    if job.simulator == "spikelet":
        return spikelet_timing(job.workload, line)
    return Timing(line["loop_s"], line["build_s"], line["rate_hz"], job.settings)


def refusing_software(outcome: Outcome, hardware: Sequence[str]) -> Outcome:
    """Fails a run of Spikelet's whose adapter was not one of these."""
    if outcome.job.simulator == "spikelet" and outcome.result and outcome.result["adapter"] not in hardware:
        return outcome._replace(problem=f"refused: {outcome.result['adapter']} is not a hardware GPU")
    return outcome


def note(outcome: Outcome, elapsed: float, raw: Path | None) -> None:
    """Tells of an outcome at once, so that an interrupted comparison keeps what it has."""
    job, timing = outcome.job, timing_of(outcome)
    if outcome.problem != NO_TIME:
        news = f"{timing.loop_s:.5f} s, {timing.rate_hz:.4g} Hz" if timing else outcome.problem
        name = f"{job.workload} {job.simulator} {job.settings}".strip()
        print(f"[{elapsed:4.0f} s] {name}: {news}\n{outcome.log[-LOG_TAIL:]}".strip(), file=sys.stderr, flush=True)
    if raw:
        about = {"workload": job.workload, "simulator": job.simulator, "settings": job.settings}
        with raw.open("a") as file:
            print(json.dumps(about | {key: getattr(outcome, key) for key in ("result", "problem", "log")}), file=file)


def show_best(label: str, timing: Timing, ours: Timing | None, tolerance: float) -> bool:
    """Prints a row, and returns whether the rates agree."""
    agrees = ours is None or abs(timing.rate_hz - ours.rate_hz) <= tolerance * ours.rate_hz
    ratio = f"{timing.loop_s / ours.loop_s:.2f}" if ours else "-"
    figures = f"{timing.loop_s:10.5f} {ratio:>7} {timing.build_s:9.2f} {timing.rate_hz:9.4g}"
    print(f"{label} {figures}  {timing.settings}{'' if agrees else '  RATES DIFFER'}")
    return agrees


def show_workload(workload: str, outcomes: Sequence[Outcome]) -> bool:
    """Prints each simulator's best time and its runs that gave none, and returns whether all rates agree."""
    ours, agreements = None, []
    for name in "spikelet", *PEERS:
        label = f"{workload:13} {name:9}"
        runs = [each for each in outcomes if (each.job.workload, each.job.simulator) == (workload, name)]
        if best := min(filter(None, map(timing_of, runs)), default=None):
            ours = best if name == "spikelet" else ours
            agreements.append(show_best(label, best, ours, RATE_TOLERANCE[workload]))
        for run in runs:
            if run.problem:
                print(f"{label} {run.problem}  {run.job.settings}".strip())
    return all(agreements)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def arguments() -> argparse.Namespace:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    cli.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    cli.add_argument("--peers-only", action="store_true", help="do not run Spikelet, so give no ratios")
    cli.add_argument("--python", nargs="+", default=[sys.executable], help="interpreters in which to look for peers")
    cli.add_argument("--spikelet", default=str(HERE / "../../target/release/spikelet"))
    cli.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    cli.add_argument("--threads", type=positive, default=os.cpu_count())
    cli.add_argument("--runs", type=positive, default=3)
    cli.add_argument("--jobs", type=positive, default=1, help="peers that build at once, which inflates build times")
    cli.add_argument("--timeout", type=positive, default=900, help="seconds for one build, or one variant's runs")
    cli.add_argument("--budget", type=positive, help="seconds for everything; what matters most then runs first")
    cli.add_argument("--raw", type=Path, help="add a line of JSON for each run to this file")
    args = cli.parse_args()
    if not args.peers_only and not shutil.which(args.spikelet):
        cli.error(f"there is no program at {args.spikelet}; build it, or give --spikelet or --peers-only")
    if args.raw and not args.raw.parent.is_dir():
        cli.error(f"there is no folder {args.raw.parent} for --raw")
    return args


def main() -> None:
    args, start = arguments(), time.monotonic()
    needs_gpu = args.device == "cuda" and not args.peers_only
    hardware = hardware_adapters(args.spikelet) if needs_gpu else []
    if needs_gpu and not hardware:
        sys.exit("Spikelet finds no hardware GPU, and a software adapter gives no GPU figure; see `spikelet devices`")
    found = {name: python for name in args.peers if (python := interpreter_with(PEERS[name].module, args.python))}
    print("not installed:", ", ".join(name for name in args.peers if name not in found) or "none", flush=True)
    outcomes = []
    for outcome in run_all(plan(found, args), Limits(args.jobs, args.timeout, start + (args.budget or math.inf))):
        outcomes.append(refusing_software(outcome, hardware) if needs_gpu else outcome)
        note(outcomes[-1], time.monotonic() - start, args.raw)
    print("workload      simulator   loop (s)   ratio build (s) rate (Hz)  best settings")
    agreements = [show_workload(workload, outcomes) for workload in args.workloads]
    if not all(agreements):
        sys.exit("some rates differ, so those ratios compare different work")
    if any(outcome.problem for outcome in outcomes):
        sys.exit("some runs gave no time")


if __name__ == "__main__":
    main()
