"""Compiles a Brian2 network to C++ in float32, and runs the program."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import brian2 as b2
import numpy as np


class Execution(NamedTuple):
    # The whole process: building the network, the loop, and writing its arrays.
    program_s: float
    loop_s: float
    # Needs GNU time.
    peak_rss_mb: int | None


def configure(dt: float, threads: int) -> None:
    """Must come before any part of the network is made. `dt` is in ms."""
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.core.default_float_dtype = np.float32
    b2.prefs.codegen.cpp.extra_compile_args = ["-w", "-O3", "-march=native", "-ffast-math", "-std=c++17"]
    # Only at linking does this flush subnormal numbers, on which a decayed trace would slow every step.
    b2.prefs.codegen.cpp.extra_link_args = ["-ffast-math"]
    b2.prefs.devices.cpp_standalone.openmp_threads = threads if threads > 1 else 0
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = ["-j2"]
    if shutil.which("time"):
        b2.prefs.devices.cpp_standalone.run_cmd_unix = ["time", "-f", "%M", "-o", "rss", "./main"]
    b2.defaultclock.dt = dt * b2.ms
    b2.seed(1)


@contextlib.contextmanager
def compiled() -> Iterator[None]:
    """Within this, `execute` runs the program, and variables then read as it left them."""
    with tempfile.TemporaryDirectory() as folder:
        b2.device.build(directory=folder, run=False, with_output=False)
        yield


def execute() -> Execution:
    with np.errstate(over="ignore"):  # Brian2 compares the results with a limit that float32 cannot hold
        b2.device.run(with_output=False)
    rss = Path(b2.device.project_dir, "rss")
    peak = int(rss.read_text()) // 1024 if rss.exists() else None
    return Execution(b2.device.timers["run_binary"], b2.device._last_run_time, peak)
