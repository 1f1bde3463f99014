import os
from contextlib import suppress

import numpy as np
import psutil
import pytest
import ray

import spikelet as sk
import spikelet.ray
from spikelet._files import Packer


@pytest.fixture(scope="module", autouse=True)
def cluster():
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init("local", num_cpus=2, num_gpus=2, include_dashboard=False, object_store_memory=100 << 20)
    yield
    ray.shutdown()


def assert_same(found, expected):
    for key in ("digest", "rates_hz", "trials", "sweep", "diagnosis"):
        assert found.summary.get(key) == expected.summary.get(key)
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)


def test_a_sweep_has_the_same_bits_on_cores_and_on_gpus(model, engines):
    model.sweep("learn.a_minus", [0.0, 0.004, 0.02])
    for engine in engines[1:]:
        found = spikelet.ray.run(model, engine=engine, parts=4)
        assert found.summary["engine"] == engine
        assert_same(found, sk.run(model))


def test_under_auto_a_worker_is_never_bound_to_its_gpu(model, monkeypatch):
    card = {"name": "Card [vulkan]", "software": False}
    monkeypatch.setattr(ray, "get_gpu_ids", lambda: [1])
    monkeypatch.setattr(spikelet.ray._core, "adapters", lambda: [card, card])
    auto, gpu = (spikelet.ray._settings(engine, (0, 1)) for engine in ("auto", "gpu"))
    assert (auto["adapter"], auto["auto_adapter"], gpu["adapter"]) == (None, "#1", "#1")
    assert spikelet.ray.run(model, parts=2).summary["engine"] == "cpu"


def test_a_worker_that_is_killed_changes_nothing(root):
    path, keys, killed = (
        root / "examples/two_patterns.toml",
        {"trials": 1024, "episodes": 8000, "record.counts": []},
        [],
    )

    def kill_a_busy_worker(done, total):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                # A worker bears the task's name only while it runs it.
                if not killed and "ray::_run_part" in " ".join(child.cmdline()):
                    child.kill()
                    killed.append(done)

    assert_same(spikelet.ray.run(path, engine="cpu", set=keys, progress=kill_a_busy_worker), sk.run(path, set=keys))
    assert killed


def test_a_workers_error_keeps_its_type(model):
    with pytest.raises(sk.ModelError, match="^populations.out.params.tau_m: must be above 0"):
        spikelet.ray.run(model, engine="cpu", set={"populations.out.params.tau_m": -1})


def test_a_table_whose_column_is_named_is_sent_along(tmp_path):
    (tmp_path / "rates.csv").write_text("slow,fast\n1,200\n2,300\n")
    model = sk.Model(dt=1.0, duration=50.0, folder=tmp_path)
    assert Packer().carry(("a", "b"), tmp_path / "rates.csv#fast") == "a.b/rates.csv#fast"
    model.connect(model.input("x", 2, poisson={"file": "rates.csv#fast"}), model.population("out", 1), weight=0.5)
    assert_same(spikelet.ray.run(model), sk.run(model))
