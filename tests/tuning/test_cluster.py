"""Tuning through a real Dask scheduler. Its workers all offer the same device of this machine."""

import asyncio
import json
import math
import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest

import autotune
from autotune.common.errors import DeviceError, InputError
from autotune.plans.outcome import Status
from autotune.problems.limits import Limits
from autotune.runners.base import Timeouts
from autotune.selection import Selector
from autotune.store import Store
from autotune.tuning.cluster import Scheduler
from tests.helpers import ROOT, command, run_command, shape
from tests.support.cluster import LocalCluster
from tests.support.commands import cli
from tests.support.processes import children_of, is_running, needs_proc, wait_until
from tests.support.remotes import tool

pytestmark = pytest.mark.slow

psutil = pytest.importorskip("psutil", reason="the cluster extra is not installed")
client = pytest.importorskip("autotune.tuning.cluster.client", reason="the cluster extra is not installed")
service = pytest.importorskip("autotune.tuning.cluster.service")

SHAPE, OTHER = "1,8,12,12,8,3,3", "1,8,12,12,8,1,1"


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start_scheduler()
        yield cluster


@pytest.fixture
def workers(scheduler, device):
    """Starts some, and takes them out of the cluster afterwards."""
    started = []

    def start(count):
        started.extend(scheduler.start_workers(count, "--device", device.index))
        return started

    yield start
    for worker in started:
        worker.kill()
        worker.wait()
    wait_until(
        lambda: all(f"Remove worker addr: {one.address}" in scheduler.scheduler.log.read_text() for one in started)
    )


@pytest.fixture
def calls(monkeypatch):
    """The worker and the method of every call. `before` may map a method and its count to something to do."""

    class Calls(list):
        def to(self, wanted):
            return [worker for worker, method in self if method == wanted]

    made, call = Calls(), client.Cluster.call
    made.before = {}

    async def noted(self, worker, method, *arguments, **keywords):
        made.append((worker, method))
        made.before.get((method, len(made.to(method))), lambda worker: None)(worker)
        return await call(self, worker, method, *arguments, **keywords)

    monkeypatch.setattr(client.Cluster, "call", noted)
    return made


def listening(pid):
    return [found.laddr for found in psutil.Process(pid).net_connections() if found.status == psutil.CONN_LISTEN]


def signalling(workers, number):
    return lambda address: next(worker for worker in workers if worker.address == address).send_signal(number)


@needs_proc
def test_two_workers_share_a_run_and_one_finishes_it_when_the_other_is_killed(
    scheduler, workers, calls, db, device, caplog
):
    both = workers(2)
    for worker in both:
        assert [f"tcp://{host}:{port}" for host, port in listening(worker.pid)] == [worker.address]
        assert worker.address.startswith("tcp://127.0.0.1:")
    before = listening(psutil.Process().pid)

    def run(trials, *shapes):
        options = [word for one in shapes for word in ("--shape", one)]
        status, output, errors = cli(
            "run", "--scheduler", scheduler.address, *options, "--algorithm", "cpu_direct", "--trials", trials, "--json"
        )
        assert status == 0, errors
        assert f"2 x {device.facts.name}" in errors
        return json.loads(output)

    during = []
    calls.before["forget", 1] = lambda worker: during.extend(listening(psutil.Process().pid))
    results = run(4, SHAPE, OTHER)
    assert during == before, "a run listens nowhere"
    assert [(row["name"], row["source"], row["trials"]) for row in results] == [
        (SHAPE, "tuned", 4),
        (OTHER, "tuned", 4),
    ]
    assert set(calls.to("measure")) == {worker.address for worker in both}
    assert len(calls.to("measure")) == 8, "nothing is measured twice"
    (held,) = Store.existing(db).rounds(shape(SHAPE), device.facts)
    assert (len(calls.to("hold_round")), len(held.times), held.unit) == (2, 4, device.instance_id)
    assert autotune.best(SHAPE, exact=True) == results[0]
    assert not any(children_of(worker.pid) for worker in both), "the devices are free again"

    orphans = []

    def kill(address):
        orphans.extend(children_of(next(worker.pid for worker in both if worker.address == address)))
        signalling(both, signal.SIGKILL)(address)

    calls.before["measure", 8 + 2] = kill
    (result,) = run(12, SHAPE)
    stored = Store.existing(db).measurements(shape(SHAPE), device.facts)
    passed = {found.digest for found in stored if found.status == Status.OK}
    cut_short = {found.digest for found in stored if found.status == Status.INTERRUPTED}
    assert (result["source"], result["trials"], len(passed)) == ("tuned", 12, 12)
    assert cut_short
    assert cut_short <= passed
    assert caplog.text.count("Going on without") == 1
    assert orphans
    wait_until(lambda: not any(map(is_running, orphans)))


def test_a_round_moves_from_a_frozen_worker_and_the_loss_of_the_last_ends_the_run(
    scheduler, workers, calls, db, device, monkeypatch
):
    both, options = workers(2), {"scheduler": scheduler.address, "algorithm": "cpu_direct"}

    def freeze(address):
        monkeypatch.setattr(client, "SILENCE_SECONDS", 4)
        signalling(both, signal.SIGSTOP)(address)

    monkeypatch.setattr(client, "RENEW_SECONDS", 0.5)
    calls.before["hold_round", 1] = freeze
    (result,) = autotune.tune(SHAPE, trials=2, **options)
    frozen, other = calls.to("hold_round")
    assert frozen != other
    (held,) = Store.existing(db).rounds(shape(SHAPE), device.facts)
    assert result["time_us"] == min(held.times.values())

    signalling(both, signal.SIGKILL)(frozen)
    calls.before["measure", 2 + 2] = signalling(both, signal.SIGKILL)
    monkeypatch.setattr(client, "CONNECT_SECONDS", 3)
    with pytest.raises(DeviceError, match=r"does not answer.*resumes"):
        autotune.tune(SHAPE, trials=9, **options)
    assert autotune.best(SHAPE, exact=True)["trials"] == 3


@needs_proc
def test_no_matching_device_is_an_error_and_an_interrupted_run_frees_the_device(
    scheduler, workers, db, device, monkeypatch
):
    arguments = "run", "--scheduler", scheduler.address, "--shape", SHAPE
    status, _, errors = cli(*arguments)
    assert (status, "has no device; add one with `autotune worker" in errors) == (1, True)

    (worker,) = workers(1)
    for wanted in ("a card that nobody has", "77"):
        status, _, errors = cli(*arguments, "--device", device.facts.name, "--device", wanted)
        assert (status, f"no device {wanted!r}; choose from {device.facts.name}" in errors) == (2, True)
    with monkeypatch.context() as patch:
        patch.setattr(client, "PROTOCOL_DIGEST", "that of another release")
        assert cli(*arguments)[0] == 1
    assert not db.exists()

    with subprocess.Popen(command(*arguments, "--trials", 5000), cwd=ROOT, stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(lambda: (store := Store.existing(db)) and store.searched())
            run.send_signal(signal.SIGINT)
            assert run.wait(60) == 130
        finally:
            run.kill()
        assert "Traceback" not in run.stderr.read()
    assert not children_of(worker.pid)
    assert "Traceback" not in worker.log.read_text()


@needs_proc
def test_a_worker_frees_the_device_of_a_run_that_fell_silent(device):
    problem = shape(SHAPE)
    plan, offered = Selector(device, Limits(), None, None).select(problem).plan, service.Service([device])

    async def abandoned():
        others = set(children_of(psutil.Process().pid))
        await offered.open("lease", device.instance_id, Timeouts(), 1)
        try:
            await offered.expire(service.LEASE_SECONDS)
            assert (await offered.measure("lease", problem, plan, math.inf, math.inf)).status == Status.OK
            assert set(children_of(psutil.Process().pid)) > others
        finally:
            await offered.expire(0)
        assert set(children_of(psutil.Process().pid)) == others
        with pytest.raises(DeviceError, match="let go"):
            await offered.renew("lease")

    asyncio.run(abandoned())


def certificate(folder, name):
    """The options for a new certificate that is its own authority."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    making = "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=cluster"
    subprocess.run([tool("openssl"), *making, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key


def test_tls_comes_from_the_options_or_from_dasks_configuration(tmp_path, device, monkeypatch):
    tls = certificate(tmp_path, "ours")
    with LocalCluster(tmp_path, *tls) as cluster:
        cluster.start_scheduler()
        (worker,) = cluster.start_workers(1, "--device", device.index)
        assert worker.address.startswith("tls://127.0.0.1:")
        arguments = "run", "--scheduler", cluster.address, "--shape", SHAPE, "--trials", 1

        assert "needs --tls-ca-file" in cli(*arguments)[2]
        status, _, errors = cli(*arguments, *certificate(tmp_path, "another cluster's"))
        assert (status, "certificate verify failed" in errors) == (1, True)
        with closing(client.Cluster(Scheduler(cluster.address, *tls[1::2]))) as connected:
            assert [member.device.facts for member in connected.members([])] == [device.facts]

        for name, file in zip(("CA_FILE", "CLIENT__CERT", "CLIENT__KEY"), tls[1::2], strict=True):
            monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{name}", str(file))
        done = run_command(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)[0]["source"] == "tuned"

        cluster.scheduler.terminate()
        assert worker.wait(60) == 0

    with pytest.raises(InputError, match="begins with tls://"):
        Scheduler("tcp://127.0.0.1:1", *tls[1::2]).security("client")
    with pytest.raises(InputError, match="cannot load the TLS settings"):
        Scheduler("tls://127.0.0.1:1", tls[-1], tls[1]).security("client")


@pytest.mark.parametrize("verb", [("run", "--shape", SHAPE), ("worker",)])
def test_a_scheduler_that_is_not_there_is_an_error(verb, monkeypatch):
    for module in (client, service):
        monkeypatch.setattr(module, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        status, _, errors = cli(*verb, "--scheduler", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert (status, errors.count("\n"), "cannot join the cluster" in errors) == (1, 1, True)


@pytest.mark.parametrize("address", ["", "host", "http://host:80", "tcp://host:70000", "tcp://:8786", 8786])
def test_a_bad_address_is_refused(address):
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        Scheduler(address)


@pytest.mark.parametrize("verb", [("run", "--shape", SHAPE), ("worker",)])
def test_the_missing_extra_is_named(verb, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    for module in (client, service):
        monkeypatch.delitem(sys.modules, module.__name__)
    status, _, errors = cli(*verb, "--scheduler", "127.0.0.1:1")
    assert (status, "install the cluster extra" in errors) == (1, True)
