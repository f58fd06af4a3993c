"""`autotune report --model`."""

import html
import re

import numpy as np
import onnx
import pytest

from autotune.devices import Device
from autotune.graph.planning import Planner, planned
from autotune.problems.limits import Limits
from autotune.report.floors import Floors, moved_bytes
from autotune.selection import Selector
from autotune.selection.fitting import fitter_for
from autotune.store import Store
from tests.helpers import GPU, measured
from tests.report.pages import NAMES, charts_in, figures_of, has_markup_of_names, shown_in_chromium
from tests.support.commands import cli
from tests.support.models import Net, residual_network

pytest.importorskip("plotly", reason="the report extra is not installed")


def steps_of(net, facts=GPU):
    planner = Planner(net.model(), None, Limits())
    graph = planner.graph(planner.model.shapes((), None), facts)
    return planned(graph, Selector(Device(0, None, facts), Limits(), None, None)).steps


def table_of(text, name):
    """A dict for each row."""
    rows = re.search(rf'id="{name}">.*?<table>(.*?)</table>', text, re.DOTALL)[1].split("<tr")[1:]
    rows = [re.split("<t[hd][^>]*>", re.sub("</summary>.*</details>", "", row))[1:] for row in rows]
    header, *cells = ([html.unescape(re.sub("<[^>]*>", "", cell)).strip() for cell in row] for row in rows)
    return [dict(zip(header, row, strict=True)) for row in cells]


def test_a_step_must_move_what_it_reads_and_writes_and_no_more():
    net = Net()
    x = net.input(1, 8, 16, 16)
    net.Mul(net.Slice(x, [0], [2], [1]), net.noise(2, 1, 1))
    assert [moved_bytes(step.operation) for step in steps_of(net)] == [4 * (2 * 512 + 2)]
    net = Net()
    net.MaxPool(net.input(1, 1, 40), kernel_shape=[2], strides=[10])
    assert [moved_bytes(step.operation) for step in steps_of(net)] == [4 * (8 + 4)]
    net = Net()
    net.Gather(net.noise(1000, 8), net.input(data=np.array([900, 3, 7])))
    assert sum(moved_bytes(step.operation) for step in steps_of(net)) < 4 * 4 * 24


def test_the_floor_is_the_longer_of_a_copy_and_the_arithmetic():
    net = Net()
    net.conv(net.input(1, 64, 10, 10), 64, 64)
    (step,), size, flops = steps_of(net), 4 * (2 * 6400 + 64 * 64), 2 * 6400 * 64
    assert Floors(1e6, [size], [5.0]).of(step) == (pytest.approx(flops), "arithmetic")
    assert Floors(1e15, [size // 2, 2 * size], [2.0, 5.0]).of(step) == (pytest.approx(3, rel=0.01), "memory")
    assert Floors(1e15, [size // 4], [2.0]).of(step) == (pytest.approx(8, rel=0.01), "memory")
    assert Floors(1e15, [4 * size], [2.0]).of(step) == (2, "memory")


@pytest.fixture
def model(tmp_path):
    """A small classifier with hostile names, whose scores ONNX Runtime sorts."""
    net = Net()
    net.Unique(residual_network(net, batch=1))
    net.nodes[0].name, net.nodes[-1].name = NAMES
    onnx.save(net.model(), tmp_path / "<i>net.onnx")
    return tmp_path / "<i>net.onnx"


@pytest.mark.slow
def test_the_page_has_each_step_with_its_floor_and_the_hosts_with_their_reason(model, tmp_path):
    status, _, errors = cli("report", "--model", model, "--out", page := tmp_path / "report.html")
    assert status == 0, errors
    *own, last = table_of(text := page.read_text("utf-8"), "table")
    first = next(row for row in own if row["step"] == NAMES[0])
    assert (first["operators"], first["source"]) == ("Conv + BatchNormalization + Relu", "default")
    assert all(row["set by"] in ("memory", "arithmetic") and row["tuning gained"] == "-" for row in own)
    assert (last["source"], last["floor"]) == ("host", "-")
    assert sum(float(row["share"][:-1]) for row in (*own, last)) == pytest.approx(100, abs=1)
    assert ["Unique" in row["why"] for row in table_of(text, "host")] == [True]
    assert "gained by tuning" not in text

    drawn = charts_in(shown := shown_in_chromium(page))
    assert set(drawn) == {"steps", "kernels", "slack"}
    assert all(part in drawn["slack"] for part in ("<b>bold</b>", "%{x} {{ 7*7 }} \\x1b[2J"))
    assert not has_markup_of_names(shown)


@pytest.mark.slow
def test_what_tuning_gained_is_measured_for_the_steps_that_it_changed(db, device, tmp_path):
    net = Net()
    net.conv(net.conv(net.input(1, 8, 12, 12), 8, 16), 16, 8)
    tuned = next(step for step in steps_of(net, device.facts) if step.choice)
    problem = tuned.choice.algorithm.problem
    other = next(fitter_for(problem, device.facts, Limits()).starts("gemm")).algorithm
    Store.create(db).add(problem, device.facts, [measured(other, 1.0)])
    page = tmp_path / "report.html"
    assert cli("report", "--model", net.save(tmp_path), "--out", page)[0] == 0

    rows = table_of(text := page.read_text("utf-8"), "table")
    (row,) = (row for row in rows if row["source"] == "tuned")
    traces = {
        trace["name"]: dict(zip(trace["x"], trace["y"], strict=True)) for trace in figures_of(page)["steps"]["data"]
    }
    gain = traces["before tuning"][int(row["#"])] / traces["gemm"][int(row["#"])]
    assert (row["step"], row["tuning gained"], "gained by tuning" in text) == (tuned.name, f"{gain:.2f}×", True)


def test_options_that_do_not_go_together_are_refused(model, tmp_path):
    for options, message in [
        (["--model", model, "--layers", "vgg16"], "does not go with --model"),
        (["--profile", "mobile"], "only to --model"),
        (["--output", "y"], "only to --model"),
    ]:
        status, _, errors = cli("report", "--out", tmp_path / "report.html", *options)
        assert (status, message in errors) == (2, True), errors
    assert not (tmp_path / "report.html").exists()
