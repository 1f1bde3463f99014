import nir
import numpy as np
import pytest
from scipy.signal import correlate

import spikelet as sk
from spikelet.nir import from_nir, to_nir


def raster(results, name):
    counts, spikes = results.summary, results[f"{name}.spikes"]
    dense = np.zeros((counts["phases"][0]["steps"], counts["network"]["populations"][name]["size"]))
    dense[spikes[:, 2], spikes[:, 3]] = 1
    return dense


def noise(steps, *shape):
    return (np.random.default_rng(1).random((steps, *shape)) < 0.2).astype(np.float32)


def test_the_published_neuron_fires_when_the_exact_solution_does(data, engines):
    given = np.loadtxt(data("nir/lif/lif_exact.csv"), delimiter=",")[:, :1]
    model = from_nir(data("nir/lif/lif_norse.nir"), dt=0.1, duration=100.0, input={"raster": given})
    for engine in engines:
        assert sk.run(model, engine=engine)["1.spikes"][:, 2].tolist() == [460, 510, 710, 760]


def test_the_published_convolutional_network_reads_events(data):
    camera = {"events": data("nmnist/test"), "sensor": [34, 34]}
    model = from_nir(data("nir/cnn/cnn_sinabs.nir"), dt=1.0, duration=340.0, input=camera)
    answers = sk.run(model)["12.counts"][0].argmax(1)
    assert (answers == np.loadtxt(data("nmnist/test100.txt"))[:, 1]).sum() >= 98


def test_the_published_recurrent_network_follows_its_equations(data):
    graph, given = (
        nir.read(data("nir/braille/braille_noDelay_bias_zero.nir")),
        noise(256, 12) * (np.arange(12) % 3 == 0),
    )
    found = raster(sk.run(from_nir(graph, dt=0.1, duration=25.6, input={"raster": given})), "lif2")
    state = {name: np.zeros((3, size)) for name, size in [("lif1.lif", 38), ("lif2", 7)]}

    def step(name, **inputs):
        node, (current, v, fired) = graph.nodes[name], state[name]
        i = sum(graph.nodes[key].weight @ x + graph.nodes[key].bias for key, x in inputs.items())
        current += 1e-4 / node.tau_syn * (node.w_in * i - current)
        v += 1e-4 / node.tau_mem * (node.r * current - v)
        fired[:] = v > node.v_threshold
        v *= 1 - fired
        return fired.copy()

    expected = [step("lif2", fc2=step("lif1.lif", fc1=x, **{"lif1.w_rec": state["lif1.lif"][2]})) for x in given]
    assert 20 < found.sum() < found.size - 20
    np.testing.assert_array_equal(found, expected)


def test_convolutions_pools_scales_and_delays_compose():
    rng, given = np.random.default_rng(0), noise(9, 4, 9, 8)
    kernel, bias = rng.normal(size=(6, 2, 3, 3)), rng.normal(size=6)
    inner = nir.NIRGraph.from_list(nir.Delay(np.full((4, 9, 8), 0.002)), nir.Scale(np.full((4, 9, 8), 2.0)))
    convolution = nir.Conv2d((9, 8), kernel, stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2, bias=bias)
    nodes = {"x": nir.Input([4, 9, 8]), "inner": inner, "convolution": convolution}
    nodes |= {"pool": nir.AvgPool2d(np.array([2, 2]), np.array([2, 2]), np.array([0, 0]))}
    nodes |= {"sum": nir.I(np.ones((6, 2, 4))), "y": nir.Output([6, 2, 4])}
    graph = nir.NIRGraph(nodes, list(zip(nodes, list(nodes)[1:], strict=False)), type_check=False)
    found = sk.run(from_nir(graph, dt=1.0, duration=9.0, input={"raster": given}))["sum.v"][0, 0, -1]

    total, spread = np.pad(2 * given[:7].sum(0), [(0, 0), (1, 1), (2, 2)]), np.zeros((6, 2, 3, 5))
    spread[..., ::2] = kernel
    maps = np.array([correlate(total[k // 3 * 2 :][:2], spread[k], "valid")[0, ::2] + 9 * bias[k] for k in range(6)])
    np.testing.assert_allclose(found, maps[:, :4].reshape(6, 2, 2, 4, 2).mean((2, 4)).ravel(), atol=1e-3)


def test_what_cannot_be_run_or_exported_is_refused_by_name(model):
    graph = nir.NIRGraph.from_list(nir.Threshold(np.ones(2)), nir.IF(np.ones(2), np.ones(2)))
    with pytest.raises(sk.ModelError, match=r"`threshold` \(Threshold\)"):
        from_nir(graph, dt=1.0, duration=1.0)
    with pytest.raises(sk.ModelError, match="^populations.out.params.t_ref: "):
        to_nir(model)


def two_layers(kind=None, synapse=None, scale=1.0, **keys):
    model = sk.Model(dt=0.1, duration=50.0)
    x = model.input("x", 30, raster=noise(500, 30))
    hidden, out = model.population("hidden", 20, kind, **keys), model.population("out", 5, kind, **keys)
    first, second = sk.normal(0.004 * scale, 0.03 * scale), sk.normal(0.1 * scale, 0.3 * scale)
    model.connect(x, hidden, weight=first, synapse=synapse, plasticity=sk.stdp(lr=0.0, w_min=-scale, w_max=scale))
    model.connect(hidden, out, weight=second, synapse=synapse, delay=0)
    model.record(spikes=out, weights="x_hidden")
    return model


@pytest.mark.parametrize(
    "model",
    [
        two_layers(v_rest=-1.0, v_th=0.0, v_reset=-0.8, bias=0.5, tau_m=sk.uniform(5, 20)),
        two_layers("if", "current", 10.0),
        two_layers(None, sk.exponential(2.0), 20.0),
        two_layers(None, sk.exponential(2.0), 20.0, method="euler"),
    ],
)
def test_an_exported_network_comes_back_with_the_same_spikes(model, tmp_path):
    model.connect("hidden", "hidden", {"probability": 0.3}, weight=0.05, sign=-1, delay=sk.uniform(0.1, 0.4))
    model.table["projections"]["hidden_hidden"]["synapse"] = model.table["projections"]["x_hidden"]["synapse"]
    results = sk.run(model)
    nir.write(tmp_path / "net.nir", to_nir(model, results))
    back = from_nir(tmp_path / "net.nir", dt=0.1, duration=50.0, input={"raster": noise(500, 30)})
    assert len(results["out.spikes"]) > 50
    np.testing.assert_array_equal(sk.run(back)["out.spikes"], results["out.spikes"])


def test_an_export_matches_its_results_and_a_cameras_order():
    rng, layout = np.random.default_rng(0), [(name, int) for name in "xytp"]
    events = np.array(list(map(tuple, rng.integers([3, 2, 5000, 2], size=(300, 4)))), layout)
    camera, model = {"events": events, "sensor": [3, 2], "time_unit": "us"}, sk.Model(dt=0.1, duration=5.0)
    model.connect(
        model.input("x", 12, **camera), model.population("out", 4), {"in_degree": 5}, weight=sk.uniform(0, 0.3)
    )
    model.record(spikes="out")
    results = sk.run(model, set={"seed": 7})
    with pytest.raises(sk.ModelError, match="^seed: "):
        to_nir(model, results)
    back = from_nir(to_nir(model, results, set={"seed": 7}), dt=0.1, duration=5.0, input=camera)
    assert len(results["out.spikes"]) > 20
    np.testing.assert_array_equal(sk.run(back)["out.spikes"], results["out.spikes"])


@pytest.mark.parametrize("target", ["snntorch", "norse"])
def test_the_frameworks_give_an_exported_networks_spikes(target):
    torch = pytest.importorskip("torch")
    model = two_layers(tau_m=8.0, bias=0.3)
    graph, expected, state, found = to_nir(model, target=target), raster(sk.run(model), "out"), None, []
    if target == "norse":
        network = pytest.importorskip("norse.torch").from_nir(graph, dt=1e-4)
    else:
        network = pytest.importorskip("snntorch.import_nir").import_from_nir(graph)
    for x in torch.from_numpy(noise(500, 30)):
        spikes, state = network(x[None]) if state is None else network(x[None], state)
        found.append(spikes[0].detach().numpy())
    assert expected.sum() > 50
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(sk.ModelError, match="misread"):
        to_nir(two_layers(v_reset=0.5), target=target)


@pytest.mark.parametrize(
    ("reset", "keys"),
    [("delayed", {}), ("soft", {"reset_delay": False}), ("hard", {"reset_mechanism": "zero", "reset_delay": False})],
)
def test_each_of_snntorchs_resets_has_its_import(reset, keys):
    torch, snn = pytest.importorskip("torch"), pytest.importorskip("snntorch")
    weights, given = np.random.default_rng(0).uniform(0, 0.1, (6, 30)).astype(np.float32), noise(300, 30)
    cell, v, expected = snn.Leaky(beta=0.9, **keys), torch.zeros(6), []
    for x in given:
        spikes, v = cell(torch.from_numpy(weights @ x), v)
        expected.append(spikes.numpy())
    ones = np.ones(6)
    graph = nir.NIRGraph.from_list(nir.Linear(weights), nir.LIF(1e-3 * ones, 10 * ones, 0 * ones, ones))
    found = sk.run(from_nir(graph, dt=0.1, duration=30.0, input={"raster": given}, reset=reset))
    assert np.sum(expected) > 200
    np.testing.assert_array_equal(raster(found, "lif"), expected)


@pytest.mark.parametrize(
    "option",
    [{"integrate_per": "seconds"}, {"reset": "subtract"}, {"rest": "soft"}, {"input": {"raster": noise(10, 4, 1)}}],
)
def test_a_faulty_option_of_the_import_is_refused(option):
    graph = nir.NIRGraph.from_list(nir.Linear(np.array([[0.7]])), nir.IF(np.ones(1), np.ones(1)))
    with pytest.raises(sk.SpikeletError, match="`integrate_per`|`reset`|`rest`|time seems to be its first axis"):
        from_nir(graph, dt=1.0, duration=10.0, **option)


@pytest.mark.parametrize("option", [{"target": "snnTorch"}, {"trial": 1}])
def test_a_faulty_option_of_the_export_is_refused(option):
    with pytest.raises(sk.UsageError, match=next(iter(option))):
        to_nir(two_layers(), **option)


def ring(*delays):
    """A neuron for each delay in ms, each of which makes the next one fire."""
    one, names = np.ones(1), [f"n{k}" for k in range(len(delays))]
    nodes, edges = {"x": nir.Input(np.array([1])), "y": nir.Output(np.array([1]))}, [("x", "n0"), ("n0", "y")]
    for name, delay, following in zip(names, delays, np.roll(names, -1).tolist(), strict=True):
        nodes |= {name: nir.LIF(one * 1e-3, one, one * 0, one / 2), f"{name}_delay": nir.Delay(one * delay / 1000)}
        edges += [(name, f"{name}_delay"), (f"{name}_delay", following)]
    return from_nir(nir.NIRGraph(nodes, edges), dt=1.0, duration=20.0, input={"raster": np.eye(20, 1)})


@pytest.mark.parametrize("delays", [[5], [1], [0], [5, 0], [0, 5], [2, 0, 3], [0, 0]])
def test_a_loop_takes_its_own_delays_and_at_least_one_step(delays):
    assert sk.run(ring(*delays))["n0.spikes"][:, 2].tolist() == list(range(0, 20, max(sum(delays), 1)))


def test_a_negative_delay_is_refused():
    with pytest.raises(sk.ModelError, match="negative delay"):
        ring(-2)


@pytest.mark.parametrize(("there", "back"), [(1, 1), (0, 1), (1, 0), (3, 0), (0, 3), (2, 3), (3, 1)])
def test_an_exported_loop_keeps_its_length(there, back):
    model, given = sk.Model(dt=1.0, duration=20.0), np.eye(20, 1)
    model.connect(model.input("x", 1, raster=given), model.population("a", 1), weight=2.0, delay=0)
    model.connect("a", model.population("b", 1), weight=2.0, delay=there)
    model.connect("b", "a", weight=2.0, delay=back)
    model.record(spikes="b")
    imported = from_nir(to_nir(model), dt=1.0, duration=20.0, input={"raster": given})
    assert sk.run(imported)["b.spikes"][:, 2].tolist() == list(range(there, 20, there + back))


def test_one_number_serves_a_whole_layer():
    lif = nir.LIF(tau=np.array(1e-3), r=np.array(10.0), v_leak=np.array(0.0), v_threshold=np.array(1.0))
    nodes = {"x": nir.Input([2]), "w": nir.Linear(np.full((3, 2), 0.3)), "lif": lif, "y": nir.Output([3])}
    graph = nir.NIRGraph(nodes, [("x", "w"), ("w", "lif"), ("lif", "y")], type_check=False)
    model = from_nir(graph, dt=0.1, duration=1.0, input={"raster": np.ones((10, 2), int)})
    # It reaches 0.6 in one step, and 1.14 in two.
    assert sk.run(model)["lif.counts"].ravel().tolist() == [5, 5, 5]
