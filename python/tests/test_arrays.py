"""Data in Python's containers keeps its meaning, or is refused."""

import numpy as np
import pandas as pd
import pytest
import quantities as pq

import spikelet as sk


def played(size, **keys):
    """The step and the channel of each spike."""
    model = sk.Model(dt=0.1, duration=20.0)
    model.connect(model.input("x", size, **keys), model.population("out", size, "if"), "one_to_one", weight=2.0)
    model.record(spikes="out")
    return sk.run(model)["out.spikes"][:, 2:].tolist()


def test_the_events_of_a_nest_recorder_play():
    events = {"senders": np.array([1, 2]), "times": np.array([3.1, 11.9])}
    assert played(2, spikes=events, first_id=1, time_unit="ms") == [[31, 0], [119, 1]]


def test_a_frame_may_name_its_neurons():
    frame = pd.DataFrame({"time": [2.0, 6.0], "neuron": ["right", "left"]})
    for table in (frame, frame.astype({"neuron": "category"}), frame.to_dict("list")):
        assert played(2, spikes=table, channels=["right", "left"]) == [[20, 0], [60, 1]]


def test_times_in_f32_keep_their_steps():
    steps = np.arange(200, dtype=np.float32)
    assert played(1, spikes=steps * np.float32(1e-4), time_unit="s") == [[step, 0] for step in range(200)]


@pytest.mark.parametrize(
    "keys",
    [
        {"spikes": {"time": list([0.015] * pq.s), "neuron": [0]}},
        {"spikes": {"time": (1.0, 0.015 * pq.s), "neuron": (0, 0)}},
        {"spikes": pd.DataFrame({"time": pd.Series([0.015 * pq.s], dtype=object), "neuron": [0]})},
        {"spikes": {"time": [pd.Timedelta(seconds=0.015)], "neuron": [0]}},
        {"spikes": [0.015 * pq.s], "time_unit": "ms"},
        {"features": [[0.5] * pq.V], "max_rate": 10.0},
        {"poisson": [1 * pq.kHz]},
    ],
)
def test_units_are_found_inside_lists(keys):
    with pytest.raises(sk.ModelError, match="it has units"):
        played(1, **keys)


def test_masks_are_found_inside_lists():
    with pytest.raises(sk.ModelError, match="masked"):
        played(1, features=[np.ma.masked_equal([0.5], 0.5)], max_rate=10.0)


def test_a_running_simulation_takes_no_units():
    model = sk.Model(dt=1.0, duration=5.0)
    model.connect(model.input("x", 1, feed="values"), model.population("out", 1), weight=1.0)
    simulation = sk.Simulation(model)
    for give, name in [(simulation.feed, "x"), (simulation.set_state, "out.v"), (simulation.set_weights, "x_out")]:
        with pytest.raises(sk.UsageError, match="it has units"):
            give(name, [0.5] * pq.V)
