import os
from pathlib import Path

import numpy as np
import pytest

import spikelet as sk

ROOT = Path(__file__).parents[2]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def data():
    """Finds a data set that is not part of the repository."""

    def find(name):
        path = Path(os.environ.get("SPIKELET_DATA", ROOT / "data"), name)
        return path if path.exists() else pytest.skip(f"{name} is in neither data/ nor $SPIKELET_DATA")

    return find


@pytest.fixture
def engines():
    assert sk.adapters() or "SPIKELET_REQUIRE_GPU" not in os.environ
    return ["reference", "cpu"] + ["gpu"] * bool(sk.adapters())


@pytest.fixture
def model():
    """A small network that learns, with an array in each kind of place."""
    rng = np.random.default_rng(0)
    model = sk.Model(dt=0.5, duration=60.0, trials=3, episodes=2, seed=5)
    noise = model.input("noise", 20, poisson=np.linspace(50, 150, 20))
    cue = model.input("cue", 4, spikes={"time": [1.0, 7.5, 30.0], "neuron": [0, 3, 1]})
    out = model.population("out", 6, tau_m=rng.uniform(10, 30, 6), t_ref=2.0)
    learn = model.connect(noise, out, name="learn", weight=sk.uniform(0.0, 0.2), plasticity=sk.stdp(a_plus=0.01))
    model.connect(cue, out, weight=rng.uniform(0, 1, (4, 6)))
    model.connect(out, out, {"pre": [0, 5, 2], "post": [1, 0, 2], "weight": [-0.3, 0.2, 0.1], "delay": [1, 2.5, 4]})
    model.record(
        spikes=out, counts=out, state=out[1:4] / "v", weights=[learn, "out_out"], rates={"of": out, "window": 5}
    )
    return model
