import matplotlib
import numpy as np
import pandas as pd
import pytest
from elephant.statistics import mean_firing_rate

import spikelet as sk
from spikelet import plot

matplotlib.use("agg")


def test_frames_are_tidy(model):
    model.sweep("out.bias", [0.0, 0.5])
    results = sk.run(model)
    spikes, counts = results.to_pandas("out.spikes"), results.to_pandas("out.counts")
    assert spikes.groupby("out.bias").size().to_dict() == counts.groupby("out.bias")["count"].sum().to_dict()
    assert (spikes["time"] == spikes["step"] / 2).all()
    [v] = results.to_pandas("out.v").query("trial == 4 and episode == 1 and time == 4.0 and neuron == 3")["v"]
    assert v == results["out.v"][4, 1, 7, 2]
    synapses = results.to_pandas("out_out.weights").query("trial == 0")
    np.testing.assert_allclose(synapses[["source", "target", "weight"]], [[0, 1, -0.3], [2, 2, 0.1], [5, 0, 0.2]])
    assert results.to_pandas()["out.bias"].tolist() == [0, 0, 0, 0.5, 0.5, 0.5]
    assert all(len(results.to_pandas(name)) for name in results)


def test_elephant_finds_the_same_rate(model):
    results = sk.run(model)
    segments = results.to_neo({"out.v": "mV"}).segments
    rates = [[mean_firing_rate(train).rescale("Hz").item() for train in segment.spiketrains] for segment in segments]
    np.testing.assert_allclose(rates, results["out.counts"].reshape(6, 6) / 0.06)
    [v] = segments[3].filter(name="out.v")
    np.testing.assert_array_equal(v.rescale("mV").magnitude, results["out.v"][1, 1])
    assert v.times[2].item() == 1.5 and v.array_annotations["neuron"].tolist() == [1, 2, 3]


def test_figures_hold_the_data(model):
    results = sk.run(model)
    own = results["out.spikes"][results["out.spikes"][:, 0] == 1]
    np.testing.assert_array_equal(
        plot.raster(results, "out", trial=1).lines[0].get_xdata(), own[:, 1] * 60 + own[:, 2] / 2
    )
    second = plot.raster(results, "out", trial=1, episode=1).lines[0]
    np.testing.assert_array_equal(second.get_xdata(), own[own[:, 1] == 1, 2] / 2)
    np.testing.assert_array_equal(
        plot.trace(results, "out.v", neurons=[3]).lines[0].get_ydata(), results["out.v"][0, 0, :, 2]
    )
    np.testing.assert_array_equal(plot.weights(results, "learn").images[0].get_array(), results["learn.weights"][0])
    assert plot.weights(results, "out_out").collections[0].get_offsets().tolist() == [[1, 0], [2, 2], [0, 5]]


def test_state_is_labelled_with_the_end_of_its_step():
    model = sk.Model(dt=1.0, duration=20.0)
    model.record(state={"of": model.population("out", 1, tau_m=10.0, bias=0.5) / "v", "every": 4}, rates="out")
    results = sk.run(model)
    [segment], frame = results.to_neo().segments, results.to_pandas("out.v")
    [signal], [rate] = segment.filter(name="out.v"), segment.filter(name="out.rates")
    drawn = plot.trace(results, "out.v").lines[0].get_data()
    for times, v in [(signal.times.magnitude, signal.magnitude.ravel()), (frame["time"], frame["v"]), drawn]:
        np.testing.assert_allclose(v, 0.5 * (1 - np.exp(-times / 10)), rtol=1e-5)
    assert rate.t_start == 0


@pytest.mark.parametrize("units", [{"out.V": "mV"}, {"v": "mV"}, {"out.rates": "kHz"}, {"out.v": "millivolts!"}])
def test_neo_takes_only_known_units_of_recorded_state(model, units):
    with pytest.raises(sk.UsageError, match="`units`"):
        sk.run(model).to_neo(units)


def test_frames_are_matched_by_heading_and_classes_keep_their_names():
    def classifier(features, **keys):
        model = sk.Model(dt=1.0, duration=5.0, **keys)
        x = model.input("x", 2, features=features, range="auto", code="latency", cutoff=0.5)
        model.connect(x, model.population("out", 2), "one_to_one", weight=2.0)
        return model

    train = pd.DataFrame({"length": [90, 10, 80], "width": [1.0, 9.0, 2.0], "kind": ["long", "wide", "long"]})
    for labels in (train["kind"], train[["kind"]], train["kind"].astype("category"), list(train["kind"])):
        model = classifier(train[["length", "width"]] if isinstance(labels, list) else train)
        model.readout("out", labels)
        model.phase("label", frozen=True, readout="label")
        new = pd.DataFrame({"note": ["a", "b", "c"], "width": [3, 2, 8], "length": [70, 95, 20]})
        applied = classifier(new, load=sk.run(model))
        applied.readout("out")
        applied.phase("new", frozen=True, readout="predict")
        assert list(sk.run(applied).to_pandas("new.predictions")["predictions"]) == ["long", "long", "wide"]


def test_a_frame_of_pixels_is_read_as_its_array_is():
    pixels, digests = np.random.default_rng(0).integers(256, size=(5, 784)), set()
    for images in (pixels, pd.DataFrame(pixels), pd.DataFrame(pixels).add_prefix("pixel")):
        model = sk.Model(dt=1.0, duration=20.0)
        model.connect(model.input("x", 784, images=images, max_rate=50.0), model.population("out", 2), weight=0.02)
        digests.add(sk.run(model).summary["digest"])
    assert len(digests) == 1


def test_a_sweep_can_do_without_statistics(model):
    model.sweep("out.bias", [0.0, 0.5])
    assert sk.run(model).to_pandas()["out.isi_cv"].notna().any()
    model.record(statistics=False)
    assert not sk.run(model).to_pandas().get("out.isi_cv", pd.Series()).notna().any()


def test_slices_keep_their_neurons_numbers():
    model = sk.Model(dt=1.0, duration=50.0)
    x, cells = model.input("x", 5, poisson=10.0), model.population("cells", 20, bias=3.0)
    model.record(spikes=cells[4:7], weights=model.connect(x[3:5], cells[10:12], weight=0.1))
    results = sk.run(model)
    assert [train.annotations["neuron"] for train in results.to_neo().segments[0].spiketrains] == [4, 5, 6]
    ends = results.to_pandas("x_cells.weights")[["source", "target"]]
    assert ends.to_numpy().tolist() == [[3, 10], [3, 11], [4, 10], [4, 11]]
