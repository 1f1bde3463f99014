import os
import shutil
import time

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import spikelet as sk


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        assert "SPIKELET_REQUIRE_GPU" not in os.environ
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of some results. Afterwards there must have been no error and no request."""
    faults = []

    def show(results, scheme="light"):
        results.report(path := tmp_path / f"{time.monotonic_ns()}.html")
        page = browser.new_page(color_scheme=scheme)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda request: request.url.startswith((path.as_uri(), "data:", "blob:")) or faults.append(request.url),
        )
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        assert "Not drawn" not in page.inner_text("main") or results.summary["trials"] == 3
        return page

    yield show
    assert faults == []


def titles(page):
    return page.locator("figcaption span").all_inner_texts()


def numbers(page, title, axis, trace=0):
    plot = page.locator("figure", has=page.get_by_text(title, exact=True)).first.locator(".plot")
    return np.array(
        plot.evaluate(f"plot => Array.from(plot._fullData[{trace}].{axis}, x => x?.length ? [...x] : x)"), float
    )


def test_one_neuron_in_the_dark_and_its_saved_figures(show, root):
    results = sk.run(root / "examples/one_neuron.toml")
    page = show(results, "dark")
    assert titles(page) == ["Spikes of cell", "Intervals of cell", "v of cell", "Values of current"]
    np.testing.assert_allclose(numbers(page, "Spikes of cell", "x"), results["cell.spikes"][:, 2] / 10)
    np.testing.assert_array_equal(numbers(page, "v of cell", "y"), results["cell.v"].ravel())
    assert results.summary["digest"] in page.inner_text("main")
    for kind, start in [("SVG", b"<svg"), ("PNG", b"\x89PNG")]:
        with page.expect_download() as saved:
            page.get_by_text(kind).first.click()
        assert saved.value.path().read_bytes().startswith(start)


def test_a_sweep(show, root):
    results = sk.run(root / "examples/lif_rates.toml")
    page = show(results)
    assert {"Rate of cell", "First spike of cell", "Regularity of cell"} <= set(titles(page))
    np.testing.assert_array_equal(numbers(page, "Rate of cell", "y", 1), results["cell.counts"].reshape(4, 6)[1] / 2)


def test_brunel_says_where_it_is_thinned(show, root):
    results = sk.run(
        root / "workloads/brunel.toml", set={"duration": 300, "record": {"spikes": ["exc"], "weights": ["exc_exc"]}}
    )
    page = show(results)
    assert {"Spikes of exc", "Rate of exc", "Intervals of exc", "Weights of exc_exc"} <= set(titles(page))
    assert "Thinned: one neuron in" in page.inner_text("main")
    assert numbers(page, "Rate of exc", "y").mean() == pytest.approx(results.summary["rates_hz"]["exc"], rel=0.01)
    window, lags = (numbers(page, "STDP window of exc_exc", axis, 2) for axis in "yx")
    np.testing.assert_allclose(window, 0.001 * np.exp(-lags / 20), atol=1e-7)


def test_mnist(show, root, data):
    short = {f"phases.{name}.episodes": 1500 for name in ("train", "label", "test")}
    model = sk.Model.from_toml(
        (root / "examples/mnist.toml").read_text().replace("../data/mnist", data("mnist").as_posix())
    )
    results = sk.run(model, set=short)
    page = show(results)
    assert {"Receptive fields of learn", "First sample of pixels", "Spikes of pixels"} <= set(titles(page))
    confusion = numbers(page, titles(page)[0], "z")
    assert np.nansum(np.diag(confusion)) / 1500 == pytest.approx(results.summary["accuracy"])
    lit = np.flatnonzero(numbers(page, "First sample of pixels", "z"))
    assert 50 < len(lit) < 400 and set(numbers(page, "Spikes of pixels", "y")) <= set(lit)


def test_the_users_text_stays_text(show, model):
    markup = "</script><img src=x onerror=alert(1)><!--"
    page = show(sk.run(model, set={"data_hint": markup}))
    assert markup in page.inner_text("pre") and page.locator("img").count() == 0
