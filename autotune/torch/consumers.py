"""Finds the modules through which a convolution's output is certain to pass with no other use, from the calling code.

Tracing would see only one path through that code, and would run its side effects. So the calling instructions
themselves are compared with the forms that leave an output no other use, and with chains of them:

    y = self.first(x)                   self.second(self.first(x))                   nn.Sequential(first, second)
    y = self.second(y)
"""

import dis
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import NamedTuple

from torch import nn

from autotune.runtime.convolution import remember

#: Instructions that only prepare the next one, and those that some versions of Python spell in another way.
SKIPPED = {"PRECALL", "PUSH_NULL", "EXTENDED_ARG", "NOP"}
SPELLINGS = {
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_BORROW"), ("load",)),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD"), ("attribute",)),
    "STORE_FAST": ("store",),
    "STORE_FAST_LOAD_FAST": ("store", "load"),
}
CALL, RETURN = ("CALL", 1), ("RETURN_VALUE", None)
#: Each returns what `_conv_forward` gives it.
STOCK_FORWARD = tuple(kind.forward.__code__ for kind in (nn.Conv2d, nn.Conv1d, nn.Conv3d))
#: It calls `forward` itself only if there is no hook.
CALL_WITHOUT_HOOKS = nn.Module._call_impl.__code__
SEQUENTIAL_FORWARD = nn.Sequential.forward.__code__
MAX_CONSUMERS, MAX_CALL_SITES = 2, 4096

#: An instruction's name and its argument.
Step = tuple[str, object]


class CallSite(NamedTuple):
    #: It is kept alive so that no other takes its id.
    code: CodeType
    #: A local variable, and its attributes that are called in turn, each with the output of the one before.
    owner: str = ""
    chain: tuple[str, ...] = ()


#: By the code's id, since its hash is slow to compute, and the call's offset.
_call_sites: dict[tuple[int, int], CallSite] = {}


def consumers_of(module: nn.Module, forward: FrameType) -> Sequence[nn.Module | None]:
    """The first few, in order, from the frame of the module's `forward`. A hook or an adapter leaves it none."""
    inner = forward.f_back
    outer = inner and inner.f_back
    if not (inner and outer and (caller := outer.f_back)):
        return ()
    if inner.f_code is not CALL_WITHOUT_HOOKS or forward.f_code not in STOCK_FORWARD:
        return ()
    if (code := caller.f_code) is SEQUENTIAL_FORWARD:
        return _next_in(caller.f_locals["self"], module)
    key = id(code), caller.f_lasti
    _, variable, chain = _call_sites.get(key) or remember(_call_sites, key, _read(code, key[1]), MAX_CALL_SITES)
    if not chain or not isinstance(owner := caller.f_locals[variable], nn.Module):
        return ()
    attributes, kind, called = owner.__dict__, type(owner), []
    for name in chain:
        if name in attributes or hasattr(kind, name):  # That comes before a submodule of the same name.
            break
        called.append(attributes["_modules"].get(name))
    return called[1:] if called and called[0] is module else ()


def _next_in(sequence: nn.Module, module: nn.Module) -> Sequence[nn.Module | None]:
    modules = [*sequence._modules.values()]
    if getattr(type(sequence), "__iter__", None) is not nn.Sequential.__iter__ or modules.count(module) != 1:
        return ()
    after = modules.index(module) + 1
    return modules[after : after + MAX_CONSUMERS]


def _read(code: CodeType, offset: int) -> CallSite:
    """`offset` is that of a running call."""
    before, after = _steps_around(code, offset)
    match before[-4:]:
        case [("load", str(owner)), ("attribute", str(first)), ("load", _), ("CALL", 1)]:
            chain = [first]
        case _:
            return CallSite(code)
    del before[-4:]
    while after[:1] == [CALL] and (enclosing := _attribute(before[-2:], owner)):
        chain.append(enclosing)
        del before[-2:], after[0]
    while called := _next_statement(after, owner):
        chain += called
        del after[: 2 + 3 * len(called)]
    return CallSite(code, owner, tuple(chain[: 1 + MAX_CONSUMERS])) if chain[1:] else CallSite(code)


def _steps_around(code: CodeType, offset: int) -> tuple[list[Step], list[Step]]:
    """Those up to a call, and those after it. Jump targets are steps too, since no form may be entered midway."""
    steps: list[Step] = []
    call = 0
    for instruction in dis.get_instructions(code):
        if instruction.is_jump_target:
            steps.append(("target", None))
        if instruction.offset <= offset:
            call = len(steps)
        if instruction.opname not in SKIPPED:
            names = SPELLINGS.get(instruction.opname, (instruction.opname,))
            steps += zip(names, instruction.argval if len(names) > 1 else [instruction.argval], strict=True)
    return steps[: call + 1], steps[call + 1 :]


def _attribute(steps: list[Step], owner: str) -> str | None:
    match steps:
        case [("load", variable), ("attribute", str(name))] if variable == owner:
            return name
    return None


def _next_statement(steps: list[Step], owner: str) -> list[str]:
    """The attributes that are called if `steps` store a value in `y`, and go on as `y = owner.b(owner.a(y))` does.

    That statement may have any number of calls, and may return its result instead.
    """
    match steps:
        case [("store", y), *rest] if y != owner:
            names: list[str] = []
        case _:
            return []
    while name := _attribute(rest[:2], owner):
        names.insert(0, name)
        del rest[:2]
    calls = [("load", y), *[CALL] * len(names)]
    return names if rest[: len(calls) + 1] in ([*calls, ("store", y)], [*calls, RETURN]) else []
