"""Kernels that start before the one ahead of them ends: where they wait for it, and how soon they start."""

import re
import subprocess

import pytest

from autotune.devices import Device
from autotune.layers import read_layers
from autotune.problems.limits import Limits
from autotune.runners.cuda import dependent_ptx, ptx
from autotune.runners.cuda.overlap import Footprint, Start, starts
from autotune.selection import Selector
from tests.support import compilers

LOAD = "ld.global.f32 %f1, [%rd1];"


def rewritten(body):
    text = ptx.for_cuda(f".target sm_90\n.entry k(.param .u64 k_param_0) {{ {body} }}".encode()).decode()
    text = text.replace(dependent_ptx.PREFETCH, "").replace(dependent_ptx.WAIT, " WAIT ")
    return text.partition("{")[2].rpartition("}")[0].split()


@pytest.mark.parametrize(
    "body",
    [
        f"ld.param.u64 %rd1, [k_param_0]; st.shared::cta.u32 [%r1], 0; bar.sync 0; WAIT {LOAD} {LOAD} ret;",
        "WAIT st.f32 [%rd1], %f1; ret;",
        "{ .reg .pred p; } WAIT cp.async.cg.shared.global [%r1], [%rd1], 16; ret;",
        "WAIT tex.1d.v4.f32.s32 {%f1, %f2, %f3, %f4}, [image, {%r1}]; ret;",
        "WAIT call.uni helper, (argument); ret;",
        "mov.u32 %r1, 0; WAIT ret;",
        f"@%p1 bra $L__BB0_1; WAIT $L__BB0_11: {LOAD} @%p2 bra $L__BB0_11; ret; $L__BB0_1: WAIT {LOAD} ret;",
        f"WAIT @%p1 bra $L__BB0_1; {LOAD} $L__BB0_1: @%p2 bra $L__BB0_2; {LOAD} $L__BB0_2: ret;",
        f"@%p1 bra $L__BB0_1; mov.u32 %r1, 0; $L__BB0_1: WAIT {LOAD} ret;",
        "bra.uni $L__BB0_2; $L__BB0_1: st.f32 [%rd1], %f1; ret; $L__BB0_2: WAIT bra.uni $L__BB0_1;",
        f"mov.u32 %r1, 0; WAIT $L__BB0_1: {LOAD} @%p1 bra $L__BB0_1; ret;",
        f"WAIT @%p1 bra $L__BB0_2; {LOAD} $L__BB0_2: {LOAD} @%p2 bra $L__BB0_2; ret;",
        f"WAIT @p bra SKIP; NOSKIP: {LOAD} SKIP: {LOAD} ret;",
        f"WAIT brx.idx %r1, targets; $L__BB0_1: {LOAD} ret;",
    ],
)
def test_every_path_waits_before_it_reaches_global_memory_a_loop_or_its_end(body):
    found = rewritten(body.replace("WAIT", ""))
    assert [word for word in found if word not in "{}"] == [word for word in body.split() if word not in "{}"]


def test_comments_hide_nothing():
    assert rewritten(f"// shared: ;\n /* .param; */ {LOAD} ret;") == f"WAIT {LOAD} ret;".split()


def test_each_kernel_of_a_program_is_rewritten_from_hopper_on():
    program = b".target sm_90\n.entry first(.param .u64 a) { ret; }\n.entry second() .reqntid 64, 1, 1 { ret; }"
    text = ptx.for_cuda(program).decode()
    assert re.findall(r"\.entry \w+\((.*?)\)", text) == [
        f".param .u64 a, {dependent_ptx.PARAMETER}",
        dependent_ptx.PARAMETER,
    ]
    assert text.count(dependent_ptx.PREFETCH + dependent_ptx.WAIT) == 2
    assert b"griddepcontrol" not in ptx.for_cuda(program.replace(b"sm_90", b"sm_89"))


def test_a_rewritten_matrix_kernel_assembles_and_sets_up_before_its_wait(tmp_path):
    compilers.require(compilers.CLANG, "ptxas")
    problem = read_layers("vgg16", batch=8, precision="fp16", layout="nhwc")[4].problem
    launch = Selector(Device(None, None, compilers.HOPPER), Limits(), None, None).select(problem).plan.launches[0]
    (tmp_path / "k.cl").write_text(launch.program.text)
    compilers.ptxas_report("sm_90a", tmp_path, launch.program.options)
    (tmp_path / "dependent.ptx").write_bytes(text := ptx.for_cuda((tmp_path / "k.s").read_bytes()))
    subprocess.run(["ptxas", "-arch=sm_90a", "dependent.ptx"], cwd=tmp_path, check=True)
    assert text.index(b"mbarrier.init") < text.index(b"griddepcontrol.wait") < text.index(b"ld.global")


def test_a_kernel_starts_early_unless_it_would_lose_its_cache_or_crowd():
    large = Footprint(groups=1, resident=1, local_bytes=200 * 1024, bypasses_cache=True)
    smaller, cached = (
        large._replace(local_bytes=120 * 1024),
        large._replace(local_bytes=120 * 1024, bypasses_cache=False),
    )
    few = Footprint(groups=2, resident=8, local_bytes=0, bypasses_cache=False)
    found = list(starts([large, smaller, cached, cached, few, large]))
    assert found == [Start.AFTER, Start.EARLY, Start.AFTER, Start.EARLY, Start.AT_EXIT, Start.EARLY]
