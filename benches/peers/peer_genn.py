"""GeNN 5, float32, on its single-threaded CPU backend or on CUDA.

Variant `shared` gives trials one set of inputs. The options of its own are those that may make GeNN faster.
"""

import argparse
import os
import tempfile
import time
from typing import Any

import numpy as np
import pygenn as pg

import workloads as wl
from genn_models import MODELS, Model


def arguments() -> argparse.Namespace:
    cli = wl.parser(list(MODELS), ("default", "shared"), ("cpu", "cuda"))
    cli.add_argument("--narrow", action="store_true", help="sparse indices of 8 or 16 bits, where they suffice")
    cli.add_argument("--batch", type=int, default=1, help="CUDA: deal shared trials out to a batch, of under 1,024")
    cli.add_argument("--spike-threads", type=int, help="CUDA: threads for each spike, in place of one for each column")
    cli.add_argument("--block-size", type=int, help="CUDA: threads in a block, in place of GeNN's choice")
    args = cli.parse_args()
    if args.trials % args.batch:
        cli.error("--batch must divide --trials")
    return args


def empty_network(args: argparse.Namespace) -> Any:
    preferences: dict[str, Any] = {"optimize_code": True}
    if args.device == "cpu":
        os.environ.setdefault("CXX", "g++ -march=native")
    elif args.block_size:
        preferences["device_select_method"] = pg.cuda_backend.DeviceSelect.MANUAL
        preferences["block_size_select_method"] = pg.cuda_backend.BlockSizeSelect.MANUAL
        preferences["manual_block_sizes"] = [args.block_size for _ in pg.cuda_backend.Preferences().manual_block_sizes]
    net = pg.GeNNModel("float", "peer", "cuda" if args.device == "cuda" else "single_threaded_cpu", **preferences)
    net.dt = 1.0 if args.workload in ("trials", "layer") else 0.1
    net.seed = 1
    net.fuse_postsynaptic_models = True
    net.default_narrow_sparse_ind_enabled = args.narrow
    return net


def parallelise_over_spikes(net: Any, threads: int) -> None:
    for synapses in net.synapse_populations.values():
        if synapses.matrix_type == pg.SynapseMatrixType.SPARSE:
            synapses.parallelism_hint = pg.ParallelismHint.PRESYNAPTIC
            synapses.num_threads_per_spike = threads


def fetch_counts(model: Model) -> None:
    """A copy from the device waits for every kernel before it."""
    for group in model.counted:
        group.vars["n"].pull_from_device()


def mean_weight(synapses: Any) -> float:
    synapses.pull_connectivity_from_device()
    synapses.vars["w"].pull_from_device()
    return float(np.mean(synapses.vars["w"].values, dtype=np.float64))


def run(net: Any, model: Model, steps: int, compile_s: float) -> wl.Run:
    start = time.perf_counter()
    net.load()
    fetch_counts(model)  # the wiring may still be being drawn
    loaded = time.perf_counter()
    for _ in range(steps):
        net.step_time()
    fetch_counts(model)
    loop_s = time.perf_counter() - loaded
    counts = np.concatenate([group.vars["n"].values.ravel() for group in model.counted])
    weight = None if model.plastic is None else mean_weight(model.plastic)
    net.unload()
    return wl.Run(loop_s, compile_s + loaded - start, 1000 * float(counts.mean()) / (steps * net.dt), weight)


def main() -> None:
    args = arguments()
    os.environ["MAKEFLAGS"] = "--silent"
    start = time.perf_counter()
    net = empty_network(args)
    model = MODELS[args.workload](net, args)
    if args.spike_threads:
        parallelise_over_spikes(net, args.spike_threads)
    with tempfile.TemporaryDirectory() as folder:
        net.build(folder)
        compile_s = time.perf_counter() - start
        wl.await_turn(args)
        runs = [run(net, model, wl.steps(args), compile_s) for _ in range(args.repeats)]
    options = {key: getattr(args, key) for key in ("narrow", "batch", "spike_threads", "block_size")}
    wl.report("genn", pg.__version__, args, runs, **options)


if __name__ == "__main__":
    main()
