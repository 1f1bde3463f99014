"""Saves the pictures of the docs from the examples' reports. It needs Playwright, Chromium and MNIST."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import spikelet as sk

HERE = Path(__file__).parent
# For each example, the pictures and the start of each one's title.
PICTURES = {
    "one_neuron": {"one_neuron": "v of cell"},
    "relay": {"relay": "v of cells"},
    "lif_rates": {"lif_rates": "Rate of cell"},
    "four_neurons": {name: f"v of {name}" for name in ("lif", "adlif", "izhikevich", "hh")},
    "two_patterns": {"window": "STDP window", "two_patterns": "Weights of learn"},
    "mnist": {"digits": "Receptive fields", "confusion": "test: "},
}


def main() -> None:
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for example, pictures in PICTURES.items():
            sk.run(HERE / f"../../examples/{example}.toml").report(report := Path(folder, f"{example}.html"))
            page = browser.new_page(viewport={"width": 620, "height": 800})
            page.goto(report.as_uri())
            page.wait_for_selector("body[data-drawn]")
            page.add_style_tag(content="button { display: none }")
            for name, title in pictures.items():
                figure = page.locator("figure", has=page.locator(f"figcaption span:text-matches('^{title}')")).first
                figure.locator(".plot").screenshot(path=HERE / f"{name}.png")


if __name__ == "__main__":
    main()
