"""A run ends with commands that work as they are printed."""

import shlex
import sys

import pytest

from tests.support.commands import cli
from tests.support.models import Net

pytestmark = pytest.mark.slow


def advised(*options):
    status, _, errors = cli("run", "--trials", 1, *options)
    assert status == 0, errors
    return [words for line in errors.split("Next:")[1].splitlines() if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("whole", [False, True])
def test_the_next_commands_keep_the_runs_options(whole, tmp_path, monkeypatch):
    pytest.importorskip("plotly", reason="the report extra is not installed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("shutil.which", lambda name: None)
    net = Net()
    net.conv(net.input(1, 8, 8, 8), 8, 8)
    subject = ("--model", net.save(tmp_path)) if whole else ("--shape", "1,8,8,8,8,3,3")
    bench, report, *_ = advised(*subject, "--db", "my results.db", "--portable", "--max-workspace", 0)
    for words, name in ((bench, "bench"), (report, "report")):
        assert words[:4] == [sys.executable, "-m", "autotune", name]
        assert {"--portable", "--max-workspace=0"} < set(words)
    status, output, _ = cli(*bench[3:])
    assert (status, " tuned " in output, cli(*report[3:])[0]) == (0, True, 0)
