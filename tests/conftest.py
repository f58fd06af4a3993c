"""The tests run on device 0, or on AUTOTUNE_DEVICE. They never touch the user's database, cache or locks.

`pytest -n 2 -m "not slow"` is the quick tier, for use between commits.
"""

import os
import signal

import platformdirs
import pyopencl as cl
import pytest
from hypothesis import settings

from autotune.devices import choose_device, device_of
from tests.support.drivers import opencl_cpu

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

#: Tests that get the marker `slow`, by a part of their id. Most build many kernels, or start servers or whole runs.
SLOW = (
    "::test_recorded_tuned",
    "::test_tuned_stored",
    "algorithms/test_3d.py",
    "algorithms/test_bfloat16.py",
    "algorithms/test_contract.py::test_hard_shape",
    "algorithms/test_contract.py::test_random_shape",
    "algorithms/test_contract.py::test_range",
    "algorithms/test_contract.py::test_special_path",
    "algorithms/test_epilogue.py",
    "algorithms/test_matrix.py",
    "algorithms/test_mobile.py",
    "algorithms/test_multistage.py",
    "algorithms/test_oclgrind.py",
    "algorithms/test_padding.py",
    "algorithms/test_plugins.py",
    "algorithms/test_skinny.py",
    "algorithms/test_sparse.py::test_tuned_on_real_weights",
    "algorithms/test_structured.py",
    "algorithms/test_transposed.py",
    "algorithms/test_warp.py",
    "cli/test_check.py",
    "devices/test_compilers.py",
    "devices/test_rusticl.py",
    "export/test_export.py::test_every_kind_of_plan",
    "export/test_export.py::test_the_command_writes",
    "graph/test_commands.py::test_a_run",
    "graph/test_desktop_kernels.py",
    "graph/test_export.py",
    "graph/test_model.py::test_networks_in_both_layouts",
    "graph/test_model.py::test_tuning",
    "graph/test_onnx_nodes.py",
    "layers/test_onnx.py::test_half_weights",
    "layers/test_onnx.py::test_the_backend_suites",
    "releases/test_plugin.py",
    "report/test_report.py::test_a_run",
    "report/test_report.py::test_chromium",
    "runners/test_locks.py::test_nothing_else_runs",
    "runners/test_probes.py",
    "runners/test_remote.py",
    "runtime/test_library.py::test_extreme",
    "runtime/test_library.py::test_many_sizes",
    "runtime/test_library.py::test_only_untuned",
    "runtime/test_surroundings.py::test_a_call_",
    "store/test_database_files.py::test_a_full_disk",
    "store/test_other_programs.py::test_a_read_only",
    "store/test_store.py::test_eight_processes",
    "store/test_store.py::test_fifty_killed_writers",
    "store/test_store.py::test_tuning_into",
    "test_packaging.py",
    "tests/torch/",
    "tuning/test_cluster.py",
    "tuning/test_faults.py",
    "tuning/test_interrupts.py",
    "tuning/test_multi_device.py",
    "tuning/test_refresh.py",
    "tuning/test_tuning.py",
)
#: Exceptions to SLOW, so that the quick tier checks most algorithms for overruns, tunes a layer and compiles a model.
QUICK = ("::test_hard_shape[0-tiny-image-", "::test_tune_then_ask_then_run", "::test_a_residual_block_is_two_launches")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in SLOW) and not any(part in item.nodeid for part in QUICK):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores SIGINT, and the commands that tests interrupt would inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Built programs last from run to run. Their key is the source, the options and the driver, so they hide no fault.

    The answers of checks and probes could, so each run starts without them.
    """
    builds = os.environ.get("AUTOTUNE_BUILD_CACHE") or platformdirs.user_cache_dir("autotune-tests")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOTUNE_BUILD_CACHE", builds)
        patch.setenv("AUTOTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AUTOTUNE_LOCKS", str(tmp_path_factory.mktemp("locks")))
        yield


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    path = tmp_path / "tuned.db"
    monkeypatch.setenv("AUTOTUNE_DB", str(path))
    return path


@pytest.fixture(scope="session")
def device():
    return choose_device()


@pytest.fixture(scope="session")
def cpu_device():
    """Kernels that crash or hang must never run on a GPU."""
    return device_of(opencl_cpu())


@pytest.fixture(scope="session")
def context(device):
    return cl.Context([device.opencl])


@pytest.fixture(scope="session")
def queue(context):
    return cl.CommandQueue(context)
