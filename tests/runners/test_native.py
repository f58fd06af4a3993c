"""The C runner, built with the sanitizers and spoken to directly. It uses the CPU device."""

import dataclasses
import random
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from autotune.common.errors import DeviceError
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Buffer, Image, Launch, Plan, Program, Region, Role, Variable
from autotune.runners import native, serial
from autotune.runners.base import Timeouts
from autotune.runners.remote import runner as remote
from autotune.runners.remote.connection import GREETING, MAX_MESSAGE, STATUSES, Connection, Verb
from autotune.runners.remote.links import Link
from autotune.runners.remote.runner import Remote, RemoteRunner
from benchmarks.exported import opencl_environment
from tests.support.processes import children_of, is_running, needs_proc, wait_until
from tests.support.remotes import SANITIZERS, STRICT, sanitizer_environment, sanitizer_reports, tool

REFUSED = len(STATUSES)


def compile_runner(compiler, path, *flags):
    command = [tool(compiler), *STRICT, *flags, "-x", "c", "-", "-ldl", "-o", path]
    subprocess.run(command, input=native.runner_source(), text=True, check=True)


@dataclasses.dataclass(frozen=True)
class Here(Link):
    """Starts a program on this machine, whose path is the target."""

    def command(self, script):
        environment = opencl_environment() | sanitizer_environment(Path(self.target).parent)
        return ["env", *(f"{name}={value}" for name, value in environment.items()), self.target]


def close_gracefully(connection):
    """Lets the runner end by itself, which is when leaks are looked for."""
    if process := connection.child.process:
        process.stdin.close()
        assert process.wait(60) == 0
    connection.child.close()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    path = tmp_path_factory.mktemp("runner") / "runner"
    compile_runner("cc", path, *SANITIZERS)
    return Here("ssh", str(path))


@pytest.fixture(autouse=True)
def no_reports(built):
    yield
    folder = Path(built.target).parent
    reports = sanitizer_reports(folder)
    for path in folder.glob("report*"):
        path.unlink()
    assert not reports


@pytest.fixture(scope="module")
def remote_device(built, cpu_device):
    connection = Connection(built)
    connection.connect()
    found = list(enumerate(connection.describe()))
    close_gracefully(connection)
    return next(Remote(built, *pair) for pair in found if pair[1].driver_version == cpu_device.opencl.driver_version)


@pytest.fixture
def runner(remote_device):
    runner = RemoteRunner(remote_device, Timeouts())
    yield runner
    close_gracefully(runner._connection)


@pytest.fixture(params=["C", "Python"])
def any_runner(request, cpu_device):
    if request.param == "C":
        yield request.getfixturevalue("runner")
    else:
        with cpu_device.runner() as local:
            yield local


def plan_of(body, *, items=1):
    launch = Launch(Program("", f"kernel void k(volatile global int* y) {{ {body} }}"), "k", (1,), (items,), ("y",))
    return Plan((Buffer("y", Role.OUTPUT, 4),), (), (launch,))


def execute(runner, plan):
    runner.allocate("y", 4)
    runner.load("plan", plan, {"y": "y"}, {})
    runner.run("plan")
    return runner.overruns("plan"), struct.unpack("<i", runner.read("y", [0], 4))[0]


def test_every_kind_of_buffer_works(any_runner, cpu_device):
    if not cpu_device.facts.max_image_side:
        pytest.skip("the device has no images")
    program = Program(
        "",
        """
        kernel void pack(global const float4* weights, write_only image2d_t packed) {
          write_imagef(packed, (int2)(1, 2), *weights);
        }
        kernel void add(read_only image1d_buffer_t x, read_only image2d_t packed, global const float4* fixed,
                        global float4* y, const float scale) {
          y[0] = scale * (read_imagef(x, 1) + read_imagef(packed, (int2)(1, 2)) + *fixed);
          y[1] = read_imagef(packed, (int2)(0, 0));
        }
        """,
    )
    x, weights, fixed = np.random.default_rng(0).integers(1, 99, (3, 8)).astype(np.float32)
    buffers = (
        *(Buffer("x", Role.INPUT, 32), Buffer("weights", Role.WEIGHTS, 32), Buffer("y", Role.OUTPUT, 32)),
        Buffer("fixed", Role.CONSTANT, 32, fixed.tobytes()),
        Buffer.image("packed", Role.PREPARED, 2, 3, 2),
    )
    arguments = Image("x", 2, 4, 4), "packed", "fixed", "y", Variable("scale")
    pack, add = (
        Launch(program, "pack", (1,), (1,), ("weights", "packed")),
        Launch(program, "add", (1,), (1,), arguments),
    )
    plan = Plan(buffers, (pack,), (add,))
    assert plan.prepared_bytes == 32 + 48

    for name, tensor in {"x": x, "weights": weights, "y": x}.items():
        any_runner.allocate(name, 32)
        any_runner.write(name, tensor.tobytes())
    any_runner.load("plan", plan, {name: name for name in ("x", "weights", "y")}, {"scale": struct.pack("<f", 3)})
    any_runner.release("x", "weights")  # The Plan keeps them.
    for any_runner.wall_clock in (False, True):
        any_runner.poison("y")
        assert min(any_runner.run("plan")) > 0
        y = np.frombuffer(any_runner.read("y", [0, 16], 16), np.float32)
        assert list(y[:4]) == list(3 * (x[4:] + weights[:4] + fixed[:4]))
        assert np.isnan(y[4:]).all()
        times = any_runner.time(["plan", "plan"], samples=3, repeats=2, prepare=True)
        assert (len(times), min(times) > 0) == (3, True)


def in_an_arena(body, offset=4096):
    """The body runs between a launch that fills `a` and one that reads `again`, which overlaps it."""
    arguments = "(global int* a, global int* b, global int* y)"
    bodies = {"fill": "a[0] = 5, a[1] = 7;", "k": body, "last": "*y = a[0] + 10 * b[0] + 100 * (b[1] == -1);"}
    program = Program("", "".join(f"kernel void {name}{arguments} {{ {text} }}" for name, text in bodies.items()))
    parts = {"a": (8, 0), "b": (8, offset), "again": (4, 0)}
    buffers = (
        *(Buffer("y", Role.OUTPUT, 4), Buffer("arena", Role.SCRATCH, offset + 8)),
        *(Buffer(name, Role.SCRATCH, size, region=Region("arena", at)) for name, (size, at) in parts.items()),
    )
    launches = (Launch(program, name, (1,), (1,), ("again" if name == "last" else "a", "b", "y")) for name in bodies)
    return Plan(buffers, (), tuple(launches))


def test_parts_of_an_arena_share_its_memory_its_poison_and_its_guard_bands(any_runner):
    plan = in_an_arena("b[0] = a[1];")
    assert plan.workspace_bytes == 4096 + 8
    assert execute(any_runner, plan) == ([], 175)
    assert execute(any_runner, in_an_arena("b[0] = b[2] = a[1];")) == (["arena"], 175)
    # No sub-buffer can start at this offset, so that part has memory and bands of its own.
    assert execute(any_runner, in_an_arena("b[0] = b[2] = a[1];", offset=8)) == (["b"], 175)


@pytest.mark.parametrize("region", [Region("arena", 8192), Region("y", 0), Region("a", 0), Region("again", 0)])
def test_a_part_that_lies_in_no_arena_is_refused(runner, region):
    plan = in_an_arena("")
    damaged = dataclasses.replace(plan.buffers[-1], region=region)
    with pytest.raises(DeviceError, match="the Plan is damaged"):
        execute(runner, dataclasses.replace(plan, buffers=(*plan.buffers[:-1], damaged)))


def test_an_image_view_of_scratch_shows_what_a_launch_wrote(any_runner, cpu_device):
    if not cpu_device.facts.max_image_texels:
        pytest.skip("the device has no images")
    source = """kernel void fill(global float* x) { *x = 7; }
        kernel void look(read_only image1d_buffer_t x, global int* y) { *y = read_imagef(x, 0).x; }"""
    stages = {"fill": ("x",), "look": (Image("x", 1, 4, 4), "y")}
    launches = tuple(Launch(Program("", source), name, (1,), (1,), arguments) for name, arguments in stages.items())
    plan = Plan((Buffer("y", Role.OUTPUT, 4), Buffer("x", Role.SCRATCH, 16)), (), launches)
    assert execute(any_runner, plan) == ([], 7)


def test_a_work_group_past_the_kernels_limit_is_invalid(any_runner, cpu_device):
    with pytest.raises(Failure, match=r"invalid: k takes work-groups of \d+ at most"):
        execute(any_runner, plan_of("*y = 1;", items=2 * cpu_device.opencl.max_work_group_size))


def test_large_tensors_cross_in_parts(runner, monkeypatch):
    monkeypatch.setattr(remote, "PART_BYTES", 1000)
    data = random.Random(0).randbytes(5002)
    runner.allocate("x", len(data) + 2)
    runner.write("x", data)
    assert runner.read("x", [0, 2], len(data)) == data + data[2:] + b"\xff\xff"


def test_faults_are_told_apart_and_cost_one_call(runner):
    faults = {
        "not OpenCL;": (Status.BUILD_FAILED, "error"),
        "y[1L << 44] = 0;": (Status.CRASHED, "died of signal"),
        "for (;;) *y = 1;": (Status.TIMED_OUT, "no answer in 2 s"),
    }
    runner.start()
    link, runner.timeouts = runner._connection.child.process, Timeouts(run=2)
    for body, (status, reason) in faults.items():
        with pytest.raises(Failure, match=reason) as raised:
            execute(runner, plan_of(body))
        assert raised.value.status == status
    assert execute(runner, plan_of("y[0] = y[1] = 7;")) == (["y"], 7)
    assert execute(runner, plan_of("*y = 8;")) == ([], 8)
    assert runner._connection.child.process is link


@needs_proc
@pytest.mark.parametrize("ending", [lambda process: process.stdin.close(), subprocess.Popen.kill])
def test_a_hung_worker_ends_with_the_link(ending, runner):
    runner.allocate("y", 4)
    runner.load("plan", plan_of("for (;;) *y = 1;"), {"y": "y"}, {})
    process = runner._connection.child.process
    (worker,) = children_of(process.pid)
    process.stdin.write(serial.fields(serial.fields(600_000, Verb.RUN, "plan", False)))
    process.stdin.flush()
    time.sleep(0.3)
    ending(process)
    wait_until(lambda: not is_running(worker))
    runner._connection.child.stop()


def test_a_silent_link_is_an_interruption_and_not_a_hang(runner, monkeypatch):
    monkeypatch.setattr("autotune.runners.remote.connection.GRACE_SECONDS", 0)
    runner.allocate("y", 4)
    runner.timeouts = Timeouts(run=0.3)
    runner._connection.child.process.send_signal(signal.SIGSTOP)
    with pytest.raises(Failure, match="interrupted: the link"):
        runner.poison("y")
    runner.timeouts = Timeouts()
    assert execute(runner, plan_of("*y = 8;")) == ([], 8)


@pytest.mark.parametrize(
    ("sent", "complaint"),
    [
        (b"\x10\0\0", "truncated"),
        (serial.fields(serial.fields(1000, Verb.RELEASE, ["name"]))[:-1], "truncated"),
        (serial.fields(MAX_MESSAGE + 1), "oversized"),
        (serial.fields(2**64 - 1) + b"data", "oversized"),
    ],
)
def test_a_truncated_or_oversized_message_is_rejected(sent, complaint, built):
    done = subprocess.run(built.command(""), input=sent, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.lstrip(), done.stderr) == (
        2,
        GREETING,
        f"the message is {complaint}\n".encode(),
    )


def test_every_request_that_is_cut_short_is_refused(runner):
    plan, call = plan_of("*y = 5;"), runner._connection.call
    data = serial.dumps(plan)
    assert execute(runner, plan) == ([], 5)
    requests = {
        Verb.DESCRIBE: ([0x1000],),
        Verb.ALLOCATE: ("z", 8),
        Verb.POISON: ("y",),
        Verb.WRITE: ("y", 0, b"abcd"),
        Verb.LOAD: ("other", data, "y", [("unused", b"abcd")]),
        Verb.RELEASE: (["z"],),
        Verb.RUN: ("plan", False),
        Verb.TIME: (False, ["plan"], 1, 1, False, ""),
        Verb.READ: ("y", 4, [0]),
        Verb.OVERRUNS: ("plan",),
    }
    whole = serial.fields
    for verb, fields in requests.items():
        call(60, verb, *fields)
        request = whole(60_000, verb, *fields)
        for length in range(len(request)):
            runner._connection.child.process.stdin.write(whole(request[:length]))
            runner._connection.child.process.stdin.flush()
            replies = runner._connection.child.process.stdout
            assert serial.Reader(replies.read(serial.Reader(replies.read(8)).number())).number() == REFUSED, (
                verb,
                length,
            )
    for damaged in [data[:length] for length in range(len(data))] + [data + b"\0", data[:8] + b"\x09" + data[9:]]:
        with pytest.raises(DeviceError, match="Plan"):
            call(60, Verb.LOAD, "other", damaged, "y", [])
    for verb, fields in [(99, ()), (Verb.RUN, ("y", False)), (Verb.POISON, ("plan",)), (Verb.READ, ("y", 2**40, [0]))]:
        with pytest.raises(DeviceError):
            call(60, verb, *fields)
    assert execute(runner, plan) == ([], 5)


def test_it_builds_for_aarch64_and_answers_there(tmp_path):
    compile_runner("aarch64-linux-gnu-gcc", tmp_path / "runner", "-O2")
    command = [tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", tmp_path / "runner"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"AUTOTUNE_OPENCL_LIBRARY": "none"}
    ) as process:
        process.stdin.write(serial.fields(serial.fields(60_000, Verb.DESCRIBE, [])))
        process.stdin.flush()
        assert process.stdout.readline() + process.stdout.readline() == b"\n" + GREETING
        assert b"no OpenCL 1.2 library" in process.stdout.read(serial.Reader(process.stdout.read(8)).number())
    assert process.returncode == 0


def test_its_declarations_are_those_of_the_opencl_headers(tmp_path):
    if not Path("/usr/include/CL/cl.h").exists():
        pytest.skip("the OpenCL headers are not installed")
    ours = (native.FOLDER / "opencl.h").read_text()
    constants = re.findall(r"^  (CL_\w+) = ([^,\n]+)", ours, flags=re.MULTILINE)
    macros = re.findall(r"^#define AT_(?:ANSWER|EVENTS|FUNCTIONS)(?:.*\\\n)*.*\n", ours, flags=re.MULTILINE)
    assert (len(constants), len(macros)) == (ours.count("\n  CL_"), 3)
    source = (
        "#define CL_TARGET_OPENCL_VERSION 120\n#include <CL/cl.h>\n"
        + "".join(f'_Static_assert({name} == ({value}), "{name}");\n' for name, value in constants)
        + "".join(macros)
        + "#define SAME(result, name, parameters) result(*name) parameters = cl##name;\nAT_FUNCTIONS(SAME)\n"
    )
    subprocess.run([tool("cc"), "-Werror", "-fsyntax-only", "-x", "c", "-"], input=source, text=True, check=True)
