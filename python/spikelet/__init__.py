"""Spiking neural networks that learn by STDP, on any GPU or on the CPU, with the same bits on both."""

import os
import sys

from ._core import VERSION as __version__
from ._core import Snapshot, adapters
from .errors import (
    DataError,
    DeviceError,
    DiagnosisWarning,
    DivergedError,
    FileError,
    ModelError,
    SpikeletError,
    UsageError,
)
from .model import Model, Part
from .results import Results
from .settings import alpha, conductance, exponential, lognormal, normal, rule, stdp, uniform
from .simulation import Position, Simulation, check, resume, run

# Without a desktop, Mesa's device selection prints errors that mean nothing here.
if sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("NODEVICE_SELECT", "1")

__all__ = [
    "DataError",
    "DeviceError",
    "DiagnosisWarning",
    "DivergedError",
    "FileError",
    "Model",
    "ModelError",
    "Part",
    "Position",
    "Results",
    "Simulation",
    "Snapshot",
    "SpikeletError",
    "UsageError",
    "__version__",
    "adapters",
    "alpha",
    "check",
    "conductance",
    "exponential",
    "lognormal",
    "normal",
    "resume",
    "rule",
    "run",
    "stdp",
    "uniform",
]
