import json
import pickle
import subprocess
import sys
import tomllib

import jsonschema
import numpy as np
import pandas as pd
import pytest
import quantities as pq
from scipy import sparse

import spikelet as sk


def command(*arguments, check=False):
    return subprocess.run(
        [sys.executable, "-m", "spikelet", *map(str, arguments)], capture_output=True, text=True, check=check
    )


def digest(model, **settings):
    return sk.run(model, engine="cpu", **settings).summary["digest"]


def test_code_a_saved_file_and_the_command_give_the_same_bits(model, engines, tmp_path):
    model.save(tmp_path / "net.toml")
    assert command("run", tmp_path / "net.toml", "--out", tmp_path / "out").returncode == 0
    expected = json.loads((tmp_path / "out/summary.json").read_text())
    assert expected["rates_hz"]["out"] > 10
    for engine in engines:
        results = sk.run(model, engine=engine)
        assert results.summary.keys() == expected.keys()
        assert (results.summary["engine"], results.summary["digest"]) == (engine, expected["digest"])
        assert sorted(results) == sorted(path.stem for path in (tmp_path / "out").glob("*.npy"))
        for name, array in results.items():
            np.testing.assert_array_equal(array, np.load(tmp_path / f"out/{name}.npy"), strict=True)
    assert sk.Results.load(tmp_path / "out").summary == expected


def test_saving_overwrites_nothing_and_keeps_paths_working(root, tmp_path):
    model = sk.Model.load(root / "examples/two_patterns.toml", set={"trials": 2, "episodes": 6})
    model.save(tmp_path / "deep/copy.toml")
    assert digest(tmp_path / "deep/copy.toml") == digest(model)
    with pytest.raises(sk.UsageError, match="exists"):
        model.save(tmp_path / "deep/copy.toml")


def test_every_example_survives_a_trip_through_toml(root):
    for path in (root / "examples").glob("*.toml"):
        model = sk.Model.load(path)
        assert sk.Model.from_toml(model.to_toml()).table == model.table


def test_set_takes_arrays_and_tables_and_leaves_the_model_alone(model):
    before, weights = digest(model), np.full((4, 6), 0.5)
    changes = {"projections.cue_out.weight": weights, "populations.out.params.bias": sk.normal(0.2, 0.1)}
    changed = digest(model, set=changes)
    assert changed != before == digest(model)
    assert digest(model.replace(changes)) == changed == digest(model, set=changes | {"projections.cue_out.weight": 0.5})


@pytest.mark.parametrize("form", [pd.DataFrame, lambda columns: pd.DataFrame(columns).to_records(index=False), dict])
def test_columns_come_in_any_usual_form(model, form):
    expected = digest(model)
    model.table["inputs"]["cue"]["spikes"] = form({"Neuron": np.uint8([1, 0, 3]), "time": np.float32([30, 1, 7.5])})
    assert digest(model) == expected


def test_a_scipy_matrix_is_an_edge_list_between_its_slices(model):
    listed, matrix = model.replace({}), sparse.csr_array(([0.5, -0.25], ([3, 0], [1, 2])), shape=(4, 3))
    listed.connect("cue", "out", {"pre": [3, 0], "post": [3, 4], "weight": [0.5, -0.25]}, name="more")
    model.connect("cue", "out[2:5]", matrix, name="more")
    assert digest(model) == digest(listed)
    for wrong in (matrix.T, matrix.toarray()):
        with pytest.raises(sk.ModelError, match="matrix"):
            model.connect("cue", "out[2:5]", wrong)


def test_a_model_keeps_its_own_arrays_and_refuses_units_and_masks(model):
    weights = np.ones((4, 6), np.float16)
    model.connect("cue", "out", name="more", weight=weights)
    before, weights[:] = digest(model), 0
    assert digest(model) == before
    for meaningful in (np.ma.masked_equal([1, 2], 2), [1, 2] * pq.s, np.array([1, 2], "m8[us]")):
        with pytest.raises(sk.ModelError, match="^inputs.x: "):
            model.input("x", 1, spikes={"time": meaningful, "neuron": [0, 0]})


def test_saving_again_leaves_no_stale_sample_and_destroys_no_array(tmp_path):
    events, path = np.array([(0, 0, 500, 1)], [(name, int) for name in "xytp"]), tmp_path / "net.toml"
    for samples in (5, 2):
        model = sk.Model(dt=1.0, duration=5.0)
        camera = model.input("camera", 2, events=[events] * samples, sensor=(1, 1), time_unit="us")
        model.connect(camera, model.population("out", 2), weight=2.0)
        model.phase("old", data={"camera": [events] * samples})
        model.save(path, overwrite=True)
    model = sk.Model.load(path)
    model.table["phases"].insert(0, {"name": "new", "data": {"camera": [events] * 3}})
    model.save(path, overwrite=True)
    assert [phase["episodes"] for phase in sk.run(path).summary["phases"]] == [3, 2]


def test_findings_are_warnings_and_check_needs_no_run(model):
    with pytest.warns(sk.DiagnosisWarning, match="not_learning: .* Raise `projections.learn.plasticity.lr`"):
        sk.run(model, set={"projections.learn.plasticity.lr": 1e-6})
    assert sk.check(model)["network"]["projections"]["out_out"]["delays"] == [2, 8]


def test_the_schema_takes_every_model_and_finds_slips(root):
    validator = jsonschema.Draft7Validator(json.loads(command("schema", check=True).stdout))
    for path in [*root.glob("examples/*.toml"), *root.glob("workloads/*.toml"), *root.glob("tests/**/model.toml")]:
        validator.validate(tomllib.loads(path.read_text()))
    for slip in ("populations.a = { size = 1, methd = 'rk4' }", "inputs.a = { size = 1, poisson.unifrom = [1, 2] }"):
        assert not validator.is_valid(tomllib.loads(f"dt = 1\nduration = 1\n{slip}"))


def test_tonic_arrays_are_samples():
    layout = [("x", int), ("y", int), ("t", int), ("p", bool)]
    recordings = [np.array([(2, 1, 3000, True)], layout), np.array([(0, 0, 500, False)], layout), np.zeros(0, layout)]
    model = sk.Model(dt=1.0, duration=5.0)
    camera = model.input("camera", 12, events=recordings, sensor=(3, 2), time_unit="us")
    model.connect(camera, model.population("out", 12), "one_to_one", weight=2.0)
    model.record(spikes="out", counts="out")
    results = sk.run(model)
    assert results["out.spikes"].tolist() == [[0, 0, 3, (1 * 3 + 2) * 2 + 1], [0, 1, 0, 0]]
    assert results["out.counts"].shape == (1, 3, 12)


def test_phases_take_arrays_and_results_can_be_loaded():
    images = np.eye(2, dtype=np.uint8).repeat(8, 1) * 255
    model = sk.Model(dt=1.0, duration=100.0)
    x, out = model.input("x", 16, images=images, max_rate=200.0), model.population("out", 2)
    model.connect(x, out, weight=images.T / 2000, plasticity=sk.stdp(lr=0.01))
    model.readout(out, np.array([4, 7]))
    model.phase("label", readout="label")
    model.phase("test", frozen=True, readout="test", data={"x": images[::-1]}, labels=[7, 7])
    trained = sk.run(model)
    assert trained["test.predictions"].tolist() == [[7, 4]] and trained.summary["accuracy"] == 0.5
    again = {
        "load": trained,
        "phases": [{"name": "new", "frozen": True, "readout": "predict", "data": {"x": images[1:]}}],
    }
    assert sk.run(model, set=again)["new.predictions"].tolist() == [[7]]


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"populations.out.params.tau": 3}, sk.ModelError, "^populations.out.params.tau: there is no `lif` parameter"),
        ({"projections.learn.wieght": 3}, sk.ModelError, "did you mean `weight`"),
        ({"projections.cue_out.weight": np.ones((6, 4))}, sk.ModelError, "the rows seem to be targets"),
        ({"inputs.cue.spikes": {"time": [1, 99], "neuron": [0, 0]}}, sk.DataError, r"inputs.cue.spikes.npy\[1\]: "),
        ({"inputs.cue.spikes": np.zeros((3, 2))}, sk.DataError, "columns have no names"),
        ({"inputs.cue.spikes": {"time": [1], "neuron": [0, 0]}}, sk.ModelError, "^inputs.cue.spikes: "),
        ({"seed": object()}, sk.ModelError, "^seed: a model cannot hold"),
    ],
)
def test_errors_have_types_and_name_their_place(model, changes, kind, message):
    with pytest.raises(kind, match=message) as caught:
        sk.run(model, set=changes)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_errors_of_files_and_engines(model, tmp_path):
    (tmp_path / "bad.toml").write_text("dt = 1.0\nduration = 'long'\n")
    with pytest.raises(sk.ModelError, match="bad.toml:2: duration") as caught:
        sk.run(tmp_path / "bad.toml")
    assert caught.value.key == "duration"
    assert command("run", tmp_path / "bad.toml").stderr == f"error: {caught.value}\n"
    with pytest.raises(sk.FileError):
        sk.run(tmp_path / "none.toml")
    with pytest.raises(sk.DeviceError):
        sk.run(model, adapter="no such adapter")
    with pytest.raises(KeyError, match="did you mean `out.spikes`"):
        sk.run(model)["out.spike"]


def test_results_stream_to_a_folder_pickle_and_outlive_their_owner(model, tmp_path):
    spikes, streamed = sk.run(model)["out.spikes"], sk.run(model, out=tmp_path / "out")
    assert not spikes.flags.writeable and isinstance(streamed["out.spikes"], np.memmap)
    pickled = pickle.loads(pickle.dumps(streamed))
    assert not isinstance(pickled["out.spikes"], np.memmap)
    for results in (streamed, pickled, sk.Results.load(tmp_path / "out")):
        np.testing.assert_array_equal(results["out.spikes"], spikes)
    assert "out.v: float32 (3, 2, 120, 3)" in repr(streamed) and "learn: noise -> out, stdp" in repr(model)


def test_the_command_starts_its_own_children():
    done = command("bench", "trials", "--runs", "1", "--set", "trials=2", "--json", check=True)
    assert json.loads(done.stdout)["trials"] == 2


def test_the_first_key_of_a_sweep_is_slowest_even_if_it_is_a_range():
    model = sk.Model(dt=1.0, duration=2.0)
    model.population("out", 1)
    model.sweep("out.bias", {"from": 0, "to": 1, "count": 2})
    model.sweep("out.tau_m", [10, 20])
    for same in [model, sk.Model.from_toml(model.to_toml()), model.replace({"seed": 1})]:
        assert sk.run(same).summary["sweep"] == {"out.bias": [0, 0, 1, 1], "out.tau_m": [10, 20, 10, 20]}
