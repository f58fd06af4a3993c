import json
import os
import subprocess
import sys

import pytest

from autotune.cli.options import GivenLimits
from autotune.common import paths
from autotune.devices import choose_device, list_devices
from tests.helpers import ROOT
from tests.support.commands import cli

SHAPE = "1,8,8,8,8,3,3"


def test_devices_are_listed_once_and_can_be_named():
    listed = json.loads(cli("devices", "--json")[1])
    assert [row["index"] for row in listed] == list(range(len(list_devices())))
    assert listed[0]["name"] in cli("devices")[1]
    assert choose_device(f"name:{listed[0]['name'][1:].upper()}").facts.name == listed[0]["name"]
    assert choose_device(str(len(listed) - 1)).index == len(listed) - 1


def test_layers_spells_everything_out_and_names_the_bundled_network():
    status, output, errors = cli("layers", "vgg16.yaml", "--json", "--batch", 4)
    assert status == 0
    assert "bundled" in errors
    assert json.loads(output)[1] == {
        **{"name": "conv1_2", "batch": 4, "in_channels": 64, "out_channels": 64, "height": 224, "width": 224},
        **{"kernel": [3, 3], "stride": [1, 1], "dilation": [1, 1], "padding": [1, 1, 1, 1], "groups": 1, "count": 1},
    }


def test_names_stay_text(tmp_path):
    file = tmp_path / "net.yaml"
    file.write_text(
        '- {name: "[red]a[/b] :smile: \\e[2J", in_channels: 1, out_channels: 1, height: 3, width: 3, kernel: 1}'
    )
    assert r"[red]a[/b] :smile: \x1b[2J" in cli("layers", file)[1]


def test_run_prints_progress_and_a_table(db):
    status, output, errors = cli("run", "--shape", SHAPE, "--shape", "1,8,8,8,8,1,1", "--trials", 2)
    assert status == 0
    assert all(word in output for word in ("algorithm", "GFLOP/s", "gain over default", "error", "workspace", "total"))
    assert all(word in errors for word in (str(db), "100%", "8 to 8 channels", f"{SHAPE}: best "))
    assert "tuned" in cli("best", "--shape", SHAPE)[1]
    assert "in order" in cli("bench", "--shape", SHAPE)[1]


def test_best_answers_for_untuned_layers_unless_exact():
    assert len(json.loads(cli("best", "--layers", "alexnet", "--json")[1])) == 5
    assert "8x8 input" in cli("best", "--shape", SHAPE)[1]
    status, output, errors = cli("best", "--shape", SHAPE, "--exact")
    assert (status, output) == (1, "")
    assert "not tuned" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "no layers were given"),
        (["run", "--layers", "nowhere.yaml"], "no such file"),
        (["run", "--layers", ROOT], "cannot read it"),
        (["run", "--shape", "1,2,3"], "seven leading numbers"),
        (["run", "--shape", "1024,64,256,256,64,3,3"], "2^31"),
        (["run", "--shape", SHAPE, "--device", "77"], "choose from 0"),
        (["run", "--shape", SHAPE, "--budget", "soon"], "such as 90s"),
        (["run", "--shape", SHAPE, "--budget", "0"], "above 0"),
        (["run", "--shape", SHAPE, "--trials", "0"], "above 0"),
        (["run", "--shape", SHAPE, "--trials", "many"], "--trials"),
        (["run", "--shape", SHAPE, "--algorithm", "winogard"], "did you mean 'winograd'"),
        (["run", "--shape", SHAPE, "--sampler", "psychic"], "unknown sampler"),
        (["run", "--shape", SHAPE, "--space", "nowhere.yaml"], "cannot read it"),
        (["run", "--shape", SHAPE, "--precision", "int4"], "unknown precision"),
        (["run", "--shape", SHAPE, "--max-error", "0.5"], "only tighten"),
        (["run", "--shape", SHAPE, "--max-workspace", "lots"], "such as 0"),
        (["run", "--shape", SHAPE, "--db", paths.packaged("results.db")], "ship with the package"),
        (["best", "--shap", SHAPE], "--shape"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message, db):
    status, output, errors = cli(*arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert not db.exists()


@pytest.mark.parametrize(
    ("text", "size"), [("0", 0), ("1500", 1500), ("2kB", 2000), ("64MiB", 2**26), ("1.5G", 3 * 2**29)]
)
def test_sizes(text, size):
    assert GivenLimits(text).read().max_workspace == size


def test_a_name_that_is_neither_attached_nor_stored_gets_both_lists(db):
    status, _, errors = cli("best", "--shape", SHAPE, "--device", "no such model")
    assert status == 2
    assert "choose from 0" in errors
    assert "Results are stored for NVIDIA H100" in errors


def test_without_a_device_it_says_what_to_install():
    script = "import pyopencl, autotune.cli; pyopencl.get_platforms = list; autotune.cli.main(['devices'])"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=os.environ, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "cpu extra" in done.stderr
