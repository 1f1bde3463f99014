"""The commands and snippets of the docs run, their links lead somewhere, and no key or option is left out."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv

import matplotlib
import numpy as np
import pandas as pd
import pytest
import ray

import spikelet as sk
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BUILT = ROOT / "target/debug"
# Arguments that make a benchmark short.
SHORTENED = {
    "spikelet bench --engine": "trials --set trials=2",
    "spikelet bench examples/": "--runs 1",
    "python benches/features.py": f"--binaries '{BUILT}' --sizes small --runs 1",
    "python benches/python_face.py": f"--spikelet '{BUILT}/spikelet' --runs 1 --synapses 99 --workloads trials",
    "python benches/kernels.py": f"--spikelet '{BUILT}/spikelet' --set duration=10",
    "python benches/peers/compare.py": f"--spikelet '{BUILT}/spikelet' --runs 1 --workloads trials --python python"
    " --peers brian2",
    "PARSER=data_file cargo fuzz": "-- -runs=1000",
}
# What the pieces of model files are added to.
NETWORK = """dt = 0.5
duration = 100.0
trials = 3
inputs.x = { size = 4, features = "train.npy", max_rate = 200.0 }
populations = { out.size = 8, exc.size = 60 }
projections.learn = { from = "x", to = "out", weight = 0.5, plasticity.rule = "stdp" }
phases = [{ name = "test" }]"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.stem)


def commands(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        line = re.sub(r" +# .*", "", line)
        yield " ".join([line, *(more for start, more in SHORTENED.items() if line.startswith(start))])


def builds(command):
    return re.search(r"\b(cargo|pip) ", command)


def shell(command, scripts=None, **variables):
    path = f"{scripts or os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, **variables}
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout + done.stderr


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    """The repository's files, with small made-up stand-ins for the data that the pages name."""
    shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns("target", "data", "runs", ".git", ".venv"))
    monkeypatch.chdir(tmp_path / "clone")
    rng, classes = np.random.default_rng(0), np.arange(20, dtype=np.uint8) % 10
    images = np.uint8(255) * (rng.random((10, 28, 28)) < 0.15)[classes]
    os.makedirs("data/mnist")
    for part in ("train", "t10k"):
        for name, array in (("images-idx3", images), ("labels-idx1", classes)):
            with gzip.open(f"data/mnist/{part}-{name}-ubyte.gz", "wb") as file:
                file.write(bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes())
    table = pd.DataFrame(rng.random((20, 4)), columns=list("abcd"))
    for name, array in (("new", images), ("train", table), ("train-labels", classes)):
        np.save(name, array)
    for name in ("train.csv", "test.csv"):
        table.assign(species=["tall", "small"] * 10).to_csv(name)
    os.makedirs("Test")
    with open("Test/0.bin", "wb") as file:
        file.write(bytes([1, 2, 0, 0, 9]))


@pages_with("sh")
def test_commands(page):
    for command in commands(page):
        command = command.replace("cargo run --release --", "spikelet")
        if "benches/" in command and not (BUILT / "examples/run_file").exists():
            pytest.skip("the benchmarks need the programs that `cargo test` builds")
        if not builds(command):
            printed = shell(command)
            printed = re.sub(r"warning: .* is not a GPU.*", "", printed)
            assert "mnist" in command or ("warning" in printed) == ("scale=0.5" in command), printed


@pytest.mark.builds
def test_commands_that_build(tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    for command in filter(builds, (command for page in PAGES for command in commands(page))):
        if f" {command}\n" not in (ROOT / ".ci/run").read_text():
            shell(command, tmp_path / "venv/bin", CARGO_INSTALL_ROOT=str(tmp_path))
    for program in ("venv/bin/spikelet", "bin/spikelet"):
        assert "digest" in shell(f"{tmp_path / program} run examples/relay.toml")


@pages_with("toml")
def test_model_files(page):
    for piece in map(tomllib.loads, blocks(page, "toml")):
        table = {} if "dt" in piece else tomllib.loads(NETWORK)
        learn = table.get("projections", {}).get("learn", {}) | piece.get("projections", {}).get("learn", {})
        inputs = table.get("inputs", {}) | piece.get("inputs", {})
        model = sk.Model(**table | piece | {"inputs": inputs, "projections": {"learn": learn}})
        for name in inputs.keys() - {"x"}:
            model.connect(name, "out", weight=0.1)
        if "readout" in piece and "phases" not in piece:
            model.phase("label", frozen=True, readout="label")
        for name in piece.get("models", {}):
            model.population(name, 1, name, bias=1.0)
        for name in piece.get("rules", {}):
            model.connect("x", "out", weight=0.1, plasticity={"rule": name})
        assert sk.run(model).summary["spikes"]["out"] > 0, piece


@pages_with("python")
def test_python(page, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    names = {}
    try:
        exec("".join(blocks(page, "python")), names)
    finally:
        ray.shutdown()
    if page.stem == "README":
        assert names["results"].summary["digest"] == sk.run("examples/two_patterns.toml").summary["digest"]
    else:
        assert names["accuracy"] > 0.85 and len(names["locked"]) > 1000


def test_no_block_is_of_a_kind_that_nothing_runs():
    kinds = {(page.stem, kind) for page in PAGES for kind in re.findall(r"^```(\w+)", page.read_text(), re.MULTILINE)}
    # `cargo test` runs that page.
    assert {pair for pair in kinds if pair[1] not in ("sh", "toml", "python")} == {("rust", "rust")}


def test_links():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert target.exists() and (not anchor or anchor in anchors), (page.name, path, anchor)


def test_every_key_and_every_choice_of_the_model_file_is_in_the_reference():
    names = set()

    def collect(node):
        names.update(node.get("properties", ()), node.get("enum", ()), [node.get("const")])
        return node

    json.loads(shell("spikelet schema"), object_hook=collect)
    for path in ROOT.glob("src/model/*.toml"):
        for name, keys in tomllib.loads(path.read_text()).items():
            names.update([name], *(keys.get(part, ()) for part in ("params", "required", "presets")))
    reference = ["model-file", "inputs", "neurons", "experiments", "learning", "fixed-point", "commands", "seeing"]
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in reference)
    code = " ".join("".join(pair) for pair in re.findall(r"```(.*?)```|`(.*?)`", text, re.DOTALL))
    assert (
        len(names) > 150 and {name for name in names if isinstance(name, str)} - set(re.findall(r"\w+", code)) == set()
    )


def test_every_command_and_option_is_on_its_page():
    page = (ROOT / "docs/commands.md").read_text()
    names = set(re.findall(r"^  ([a-z]+)  ", shell("spikelet --help"), re.MULTILINE)) - {"help"}
    options = {option for name in names for option in re.findall(r" (--[a-z]+)", shell(f"spikelet {name} --help"))}
    assert names == set(re.findall(r"^spikelet (\w+)", page, re.MULTILINE))
    assert options - {"--help"} == set(re.findall(r"[\[` ](--[a-z]+)", page))
