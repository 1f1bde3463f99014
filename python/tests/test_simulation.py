import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest

import spikelet as sk


def relay(**keys):
    model = sk.Model(dt=1.0, duration=100.0, **keys)
    x, out = model.input("x", 3, feed="spikes"), model.population("out", 2)
    model.input("reward", 1, feed="values")
    model.connect(x, out, name="p", weight=0.4, plasticity=sk.stdp(a_plus=0.1, reward="reward"))
    return model


def endless():
    model = sk.Model(dt=0.1, duration=1e8)
    model.population("out", 1000, bias=2.0)
    return sk.Simulation(model, engine="cpu", threads=1)


def test_a_closed_loop_feeds_reads_and_rewards_each_trial(engines):
    for engine in engines:
        simulation = sk.Simulation(relay(trials=2), engine=engine)
        simulation.feed("x", [1, 0, 0])
        simulation.step()
        np.testing.assert_allclose(simulation.state("out.v"), np.full((2, 2), 0.4), rtol=1e-6)
        simulation.set_state("out.v", [[0.0, 5.0], [0.0, 5.0]])
        simulation.feed("reward", [0.0, 1.0])
        simulation.step()
        assert simulation.spikes("out").tolist() == [[False, True]] * 2 and simulation.position == (0, 0, 2)
        expected = np.full((2, 3, 2), 0.4)
        expected[1, 0, 1] += 0.1 * np.exp(-1 / 20)
        np.testing.assert_allclose(simulation.weights("p"), expected, rtol=1e-6)


def test_transposed_arrays_are_refused():
    simulation = sk.Simulation(relay(trials=2))
    simulation.set_weights("p", np.asfortranarray(weights := np.arange(6).reshape(3, 2) / 8))
    np.testing.assert_array_equal(simulation.weights("p"), [weights] * 2)
    with pytest.raises(sk.UsageError, match=r"shape \[3, 2\]"):
        simulation.set_weights("p", weights.T)
    with pytest.raises(sk.UsageError, match=r"not \[3, 2\]"):
        simulation.feed("x", np.zeros((3, 2)))


def test_a_restored_run_ends_as_an_unbroken_one(model, engines):
    expected = sk.run(model)
    for engine in engines:
        simulation = sk.Simulation(model, engine=engine)
        simulation.step(77)
        early = simulation.snapshot()
        simulation.step(60)
        late = simulation.snapshot()
        simulation.restore(early)
        simulation.set_weights("cue_out", np.full((4, 6), 9.0))
        simulation.step(simulation.remaining_steps)
        simulation.restore(late)
        results = simulation.run()
        assert results.summary["digest"] == expected.summary["digest"]
        assert all(np.array_equal(results[name], expected[name]) for name in expected)
    with pytest.raises(sk.UsageError, match="another simulation"):
        sk.Simulation(model).restore(late)
    with pytest.raises(sk.UsageError, match="has finished"):
        simulation.step()


def test_other_threads_run_meanwhile_and_ctrl_c_leaves_it_usable():
    simulation, reports, refusals = endless(), [], []
    has_begun = threading.Event()
    # A background job starts with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt():
        has_begun.wait()
        try:
            simulation.step()
        except sk.UsageError as busy:
            refusals.append(str(busy))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        simulation.run(lambda done, total: (reports.append((done, total)), has_begun.set()))
    assert refusals == ["the simulation is busy in another call"] and reports[0][1] == 10**9
    before = simulation.remaining_steps
    simulation.step()
    assert 0 < simulation.remaining_steps == before - 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_a_long_step_sees_signals_with_no_progress_callback():
    simulation = endless()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with pytest.raises(KeyboardInterrupt):
        simulation.step(simulation.remaining_steps)
    signal.signal(signal.SIGALRM, previous)
    assert simulation.remaining_steps > 0


def test_ctrl_c_leaves_a_checkpoint_that_resumes(model, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    model.table["episodes"], model.table["record"] = 20_000, {"counts": ["out"]}
    with pytest.raises(KeyboardInterrupt) as traceback_keeper:
        sk.run(model, out=tmp_path, progress=interrupt)
    assert traceback_keeper and (tmp_path / "checkpoint.bin").exists()
    np.testing.assert_array_equal(sk.resume(tmp_path, model)["out.counts"], sk.run(model)["out.counts"])


def test_the_bar_shows_when_asked(model, capsys):
    sk.run(model, progress=True)
    assert "100%" in capsys.readouterr().err
    sk.run(model)
    assert capsys.readouterr().err == ""


def digest(model):
    return sk.run(model, engine="cpu").summary["digest"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_can_run_models(model):
    expected = digest(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(digest, [model]).get(timeout=120) == expected


def test_results_keep_their_files_when_the_working_folder_changes(tmp_path, monkeypatch):
    runs = []
    for size in (1, 2):
        (tmp_path / str(size)).mkdir()
        monkeypatch.chdir(tmp_path / str(size))
        model = sk.Model(dt=1.0, duration=20.0)
        model.record(counts=model.population("out", size, bias=3.0))
        runs.append(sk.run(model, out="out"))
    assert [results["out.counts"].size for results in runs] == [1, 2]
    with pytest.raises(sk.UsageError, match="its own folder"):
        sk.Simulation(model, out="new", resume="out")
