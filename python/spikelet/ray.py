"""Spreads a model's trials, and the points of its sweep, over a Ray cluster."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import ray

from . import _core
from ._files import Packer
from .errors import UsageError
from .model import FilePath, Model, to_core
from .results import Results
from .simulation import Engine, Progress, progress_bar, warn

# A worker that dies takes one part's work with it, and several parts even out workers of unequal speed.
PARTS_FOR_A_WORKER = 4

# For each address that `run` has connected to, the one that the cluster gives itself.
_clusters: dict[str, str] = {}


def run(
    model: Model | FilePath,
    *,
    address: str | None = None,
    engine: Engine = "auto",
    set: Mapping[str, Any] | None = None,
    parts: int | None = None,
    progress: Progress = None,
) -> Results:
    """Gives the bits of `spikelet.run`. There is a worker for each GPU or, with none or on the CPU, for each core.

    It uses the cluster at `address`, else the one that Ray is connected to, else a new one on this machine. The
    model's files are sent along. `progress` may be called with the trials done and those in all.
    """
    if parts is not None and parts < 1:
        raise UsageError(f"`parts` must be at least 1, but is {parts}")
    model = model.replace(set or {}) if isinstance(model, Model) else Model.load(model, set)
    source = to_core(model, {}).source
    packer: Packer = Packer(lambda key, path: packer.carry(key, model.folder / path))
    text = _core.toml_document(packer.plain(model.table))
    trials = _core.Model.parse(text, "", []).total_trials
    _connect(address)
    resources = ray.cluster_resources()
    on_gpus = engine in ("auto", "gpu") and resources.get("GPU", 0) >= 1
    workers = max(int(resources.get("GPU" if on_gpus else "CPU", 0)), 1)
    count = max(min(parts or PARTS_FOR_A_WORKER * workers, trials), 1)
    task = ray.remote(num_gpus=int(on_gpus), max_calls=0)(_run_part)
    files = ray.put(packer.files)
    tasks = [task.remote(text, files, engine, ends) for ends in pairwise(trials * k // count for k in range(count + 1))]
    done, waiting = {}, tasks
    try:
        with progress_bar(False if callable(progress) else progress, total=trials, unit="trial") as bar:
            while waiting:
                [ready], waiting = ray.wait(waiting)
                done[ready] = ray.get(ready)
                bar.update(done[ready].summary["trials"])
                if callable(progress):
                    progress(sum(part.summary["trials"] for part in done.values()), trials)
    except ray.exceptions.RayTaskError as failure:
        raise failure.cause from None
    finally:
        for unwanted in waiting:
            ray.cancel(unwanted)
    return warn(Results(_core.Results.join([done[part] for part in tasks], source)))


def _connect(address: str | None) -> None:
    """A process has one connection, which stays open for later calls."""
    if not ray.is_initialized():
        ray.init(address or "local", include_dashboard=False)
        _clusters[address or "local"] = ray.get_runtime_context().gcs_address
    current = ray.get_runtime_context().gcs_address
    if address and address != "auto" and _clusters.get(address, address) != current:
        raise UsageError(
            f"Ray is connected to {current}; leave out `address` to use that cluster, "
            f"or call `ray.shutdown()` before you connect to {address}"
        )


def _run_part(text: str, files: dict[str, bytes], engine: Engine, trials: tuple[int, int]) -> _core.Results:
    model = _core.Model.parse(text, "", [])
    model.attach(files)
    simulation = _core.Simulation(model, _settings(engine, trials))
    simulation.advance(simulation.remaining_steps())
    return simulation.finish()


def _settings(engine: Engine, trials: tuple[int, int]) -> dict[str, Any]:
    """Under `auto`, the worker's GPU is only a candidate, which has to pass the self-test and to beat the CPU."""
    own = _own_adapter()
    adapters = {"adapter": None if engine == "auto" else own, "auto_adapter": own}
    return adapters | {"engine": engine, "threads": 1, "schedule": None, "out": None, "trials": trials, "resume": None}


def _own_adapter() -> str | None:
    """Ray hides the other GPUs from CUDA only, so a worker picks its own by number."""
    gpus = ray.get_gpu_ids()
    adapters = _core.adapters() if gpus else []
    if not adapters:
        return None
    kind = [(adapter["name"].rpartition(" [")[2], adapter["software"]) for adapter in adapters]
    alike = [number for number in range(len(adapters)) if kind[number] == kind[0]]
    return f"#{alike[int(gpus[0]) % len(alike) if str(gpus[0]).isdigit() else 0]}"
