"""The manual's links lead somewhere, its examples run, and what it says of the algorithms is true."""

import ast
import importlib.util
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune.algorithms.registry import BUILT_IN
from autotune.layers import files
from benchmarks.exported import opencl_environment
from tests.helpers import ROOT
from tests.support.commands import cli
from tests.support.models import Net, residual_network

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
GUIDE = "tuning", "library", "pytorch", "onnx", "export", "mobile"
SOURCES = ".py", ".cl", ".h", ".c", ".yaml"
BUNDLED = files.bundled_networks()
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_ANOTHER_MACHINE = re.compile(r"adb:|ssh:|Mali-G78")


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    targets = (target.partition("#") for target in re.findall(r"\]\(([^)\s:]+)\)", prose(page)))
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in targets]


def anchors(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_all_links_lead_somewhere():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_links_reach_every_page():
    linked = {file for page in PAGES for file, _ in links(page) if file != page}
    assert set(DOCS.rglob("*.md")) <= linked


def test_links_in_comments_lead_somewhere():
    folders = "autotune", "benchmarks", "examples", "kernels", "search_spaces"
    sources = (file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in SOURCES)
    named = {name for file in sources for name in re.findall(r"docs/[\w/-]+\.md", file.read_text(encoding="utf-8"))}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]


def test_no_message_points_to_the_manual_which_an_installed_package_lacks():
    for file in Path(autotune.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        assert not [text for text in texts if re.search(r"docs/|\w\.md\b", str(text))], file


def test_the_table_of_algorithms_has_each_ones_layouts_and_ranks():
    rows = re.findall(
        r"^\| `(\w+)` \|[^|]*\|([^|]*)\|([^|]*)\|", prose(DOCS / "reference" / "algorithms.md"), re.MULTILINE
    )
    listed = {name: (set(re.findall(r"\w+", layouts)), "yes" in volumes) for name, layouts, volumes in rows}
    assert listed == {family.name: (set(family.layouts), "3-D" in family.kinds) for family in BUILT_IN}


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """A working folder with tiny networks under the names that the guide uses. Gives the variables that it assumes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "NETWORKS", tmp_path / "bundled")
    files.NETWORKS.mkdir()
    layer = "{name: conv1_1, in_channels: 4, out_channels: 4, height: 8, width: 8, kernel: 3}"
    for name in BUNDLED:
        (files.NETWORKS / f"{name}.yaml").write_text(f"[{layer}]")
    net = Net()
    model = net.model(residual_network(net, batch=1, declared=["batch", 3, 12, 12]))
    Path("model.onnx").write_bytes(model.SerializeToString())
    net = Net()
    Path("resnet50.onnx").write_bytes(net.model(residual_network(net, batch=1)).SerializeToString())
    Path("photo.raw").write_bytes(net.data["x0"].tobytes())
    return {"autotune": autotune, "np": np, "x": net.data["x0"], "frame": np.ones((20, 30, 3), np.uint8)}


@pytest.mark.slow
@pytest.mark.parametrize("name", GUIDE)
def test_the_guides_examples_run(name, stand_ins):
    """Each search is cut down to one trial, and each image to the stand-ins' size."""
    if name == "pytorch":
        pytest.importorskip("torch", reason="PyTorch is not installed")
    for language, text in BLOCK.findall((DOCS / f"{name}.md").read_text(encoding="utf-8")):
        if language == "python":
            exec(re.sub(r"(budget|trials)=\d+", "trials=1", text.replace("224", "12")), stand_ins)
        elif language == "yaml":
            Path("given.yaml").write_text(text)
            run("autotune layers given.yaml")
        elif text.startswith("autotune ") and not NEEDS_ANOTHER_MACHINE.search(text):
            run(text)


def run(script):
    """Runs a script's `autotune` commands in this process, and the lines after them in a shell."""
    lines = script.replace("\\\n", " ").splitlines()
    while lines and lines[0].startswith("autotune "):
        _, command, *arguments = shlex.split(lines.pop(0), comments=True)
        if command == "report" and not importlib.util.find_spec("plotly"):  # It comes with the report extra.
            continue
        status, _, errors = cli(command, *arguments, *["--trials=1"] * (command == "run"))
        assert status == 0, errors
    subprocess.run(["sh", "-ec", "\n".join(lines)], check=True, env=os.environ | opencl_environment())
