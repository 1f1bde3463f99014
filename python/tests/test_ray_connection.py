"""Which cluster a run goes to. Ray's connection is a mock here, so nothing is reached."""

from types import SimpleNamespace

import pytest
import ray

import spikelet as sk
import spikelet.ray
from spikelet.ray import _connect

HEAD = "ray://head.invalid:10001"


@pytest.fixture
def connections(monkeypatch):
    """The addresses that were connected to. The last one holds."""
    made = []
    monkeypatch.setattr(ray, "init", lambda address, **_: made.append(address))
    monkeypatch.setattr(ray, "is_initialized", lambda: bool(made))
    monkeypatch.setattr(ray, "get_runtime_context", lambda: SimpleNamespace(gcs_address=f"gcs of {made[-1]}"))
    monkeypatch.setattr(spikelet.ray, "_clusters", {})
    return made


def test_later_runs_keep_the_first_connection(connections):
    for address in (HEAD, HEAD, None, "auto", f"gcs of {HEAD}"):
        _connect(address)
    assert connections == [HEAD]


def test_a_run_never_goes_to_another_cluster_than_it_names(connections):
    _connect(HEAD)
    with pytest.raises(sk.UsageError, match="ray.shutdown"):
        _connect("local")
    ray.init("elsewhere.invalid:6379")
    with pytest.raises(sk.UsageError, match="connected to gcs of elsewhere"):
        _connect(HEAD)


def test_there_is_at_least_one_part(model, connections):
    with pytest.raises(sk.UsageError, match="parts"):
        spikelet.ray.run(model, parts=0)
    assert not connections
