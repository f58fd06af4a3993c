import re
import shutil
import tomllib

import pytest

from autotune.common import progress
from autotune.common.wording import some_of
from tests.helpers import ROOT
from tests.support.commands import cli

SHAPE = "1,8,8,8,8,3,3"
TUNED = ROOT / "tests/databases/autotune_3.db"


def test_the_version_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version") == (0, f"autotune {version}\n", "")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["best", "--shape", SHAPE], 0), (["best", "--shape", SHAPE, "--exact"], 1), (["db", "info"], 2)],
)
def test_a_named_database_that_is_absent_is_said_to_be(arguments, status, tmp_path):
    found, _, errors = cli(*arguments, "--db", tmp_path / "typo.db")
    assert (found, "typo.db does not exist" in errors) == (status, True)


def test_the_default_database_may_be_absent(monkeypatch, tmp_path):
    monkeypatch.delenv("AUTOTUNE_DB")
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path)
    assert cli("best", "--shape", SHAPE)[::2] == (0, "")


@pytest.mark.parametrize(
    ("arguments", "remark"),
    [
        (["db", "merge", TUNED], "merging"),
        (["db", "info"], "reading"),
        (["db", "export"], "reading"),
        (["db", "prune", "--yes"], "reading"),
        (["report", "--out", "page.html"], "drawing"),
    ],
)
def test_a_slow_command_shows_its_progress(arguments, remark, db, monkeypatch):
    if arguments[0] == "report":
        pytest.importorskip("plotly", reason="the report extra is not installed")
    monkeypatch.chdir(shutil.copy(TUNED, db).parent)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    status, _, errors = cli(*arguments)
    assert (status, f"100%  {remark}" in errors) == (0, True)


def test_a_log_gets_a_line_now_and_then_while_the_share_stands_still(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_SECONDS", -1)
    with progress.progress_bar() as update:
        update(0.0, "7 trials")
    assert "0%  7 trials" in capsys.readouterr().err


def test_a_long_list_of_layers_left_out_is_cut_but_yaml_has_them_all(tmp_path):
    file = tmp_path / "shapes"
    file.write_text("ic4ih8oc4kh1\n--dir=BWD_W\n" + "".join(f'ic4ih8oc4kh1n"layer{n}"\n' for n in range(200)))
    _, written, errors = cli("layers", file, "--yaml")
    listed, more = re.fullmatch(
        r"Left out, because it computes the gradient of the weights: (.{,100}) and (\d+) more\n", errors
    ).groups()
    assert len(listed.split(", ")) + int(more) == written.count("# Left out") == 200
    assert (some_of(["a", "b"]), len(some_of(["x" * 5000]))) == ("a, b", 103)
