"""Rewrites a kernel's PTX so that it may start while the one before it still runs: a programmatic dependent launch.

    prefetch the weights ─► set up ─► wait for the earlier kernel ─► let the next one start ─► load and store

The wait comes as late as is safe. The kernel gains a last parameter, whose value `argument` gives.
"""

import re
import struct
from collections.abc import Iterator, Sequence

#: The first architecture that has such launches.
FIRST_ARCHITECTURE = 90
#: A kernel prefetches from up to this many buffers into the L2 cache. Each thread takes one cache line of each.
EXTENTS, LINE_BYTES = 3, 128
_ARGUMENT = struct.Struct("<" + "QQ" * EXTENTS + "Q")
PARAMETER = f".param .align 8 .b8 overlap[{_ARGUMENT.size}]"

_PREFETCH_EXTENT = """
  ld.param.u64 %address, [overlap+{0}];
  ld.param.u32 %lines, [overlap+{0}+8];
  setp.lt.u32 %inside, %line, %lines;
  mad.wide.u32 %address, %line, {1}, %address;
  @%inside prefetch.global.L2 [%address];
"""
#: A warp takes 32 adjacent lines, and the work-groups take turns, so that a small buffer is spread over all of them.
PREFETCH = f"""{{
  .reg .pred %inside;
  .reg .b32 %line, %warp, %lane, %group, %groups, %lines;
  .reg .b64 %address;
  mov.u32 %warp, %tid.x;
  mov.u32 %lane, %laneid;
  mov.u32 %group, %ctaid.x;
  mov.u32 %groups, %nctaid.x;
  shr.u32 %warp, %warp, 5;
  mad.lo.u32 %line, %warp, %groups, %group;
  mad.lo.u32 %line, %line, 32, %lane;
  {"".join(_PREFETCH_EXTENT.format(16 * extent, LINE_BYTES) for extent in range(EXTENTS))}
}}"""

#: The branch is never taken. It keeps ptxas from moving a load of read-only data ahead of the wait.
WAIT = f"""{{
  .reg .pred %never, %signals;
  .reg .b32 %value;
  mov.u32 %value, %nctaid.z;
  setp.eq.u32 %never, %value, 0;
  WAIT_FOR_EARLIER_KERNEL: griddepcontrol.wait;
  @%never bra WAIT_FOR_EARLIER_KERNEL;
  ld.param.u32 %value, [overlap+{16 * EXTENTS}];
  setp.ne.u32 %signals, %value, 0;
  @%signals griddepcontrol.launch_dependents;
}}"""

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENTRY = re.compile(r"(\.entry\s[^(]*\()([^)]*)(\)[^{;]*\{)")
_STATEMENT_OR_LABEL = re.compile(r"(?:[^;:]|::)*+[;:]")
#: The compiler's own labels are unique, unlike those of inline PTX.
_BRANCH = re.compile(r"[\s{}]*(@\S+\s+)?bra(?:\.uni)?\s+(\$L__\w+);")
_CONTROL = re.compile(r"\b(?:bra|brx|call|ret|exit|trap)\b")
_OWN_MEMORY = re.compile(r"\.(?:param|shared|local)\b")


def dependent(text: str) -> str:
    """Gives each kernel of a PTX module the parameter, the prefetch and its waits."""

    def with_parameter(entry: re.Match[str]) -> str:
        return entry[1] + ", ".join(filter(str.strip, [entry[2], PARAMETER])) + entry[3]

    text = _ENTRY.sub(with_parameter, _COMMENT.sub("", text))
    starts = [entry.end() for entry in _ENTRY.finditer(text)]
    for place in sorted(_places_to_wait(text, starts), reverse=True):
        text = text[:place] + WAIT + text[place:]
    return _ENTRY.sub(lambda entry: entry[0] + PREFETCH, text)


def argument(extents: Sequence[tuple[int, int]], *, signals: bool) -> bytes:
    """The last parameter's value. Each extent is the address and the size of some memory to prefetch.

    A kernel that `signals` lets the next one start once its own wait is over. Otherwise that starts when it exits.
    """
    padded = [*extents, *[(0, 0)] * EXTENTS][:EXTENTS]
    return _ARGUMENT.pack(*(n for address, size in padded for n in (address, -(-size // LINE_BYTES))), signals)


def _places_to_wait(text: str, starts: Sequence[int]) -> Iterator[int]:
    """The offsets in the text at which a path from a kernel's start first meets global memory, a loop, or its end."""
    ahead, seen = list(starts), set()
    while ahead:
        if (at := ahead.pop()) in seen or not (found := _STATEMENT_OR_LABEL.match(text, at)):
            continue
        seen.add(at)
        statement, after = found[0], found.end()
        if statement.endswith(":"):
            stops, following = _starts_loop(text, statement.split()[-1][:-1], after), [after]
        elif branch := _BRANCH.fullmatch(statement):
            label = text.find(branch[2] + ":", after)
            stops = label < 0 or _starts_loop(text, branch[2], label) or _is_guarded_access(text[after:label])
            following = [label + len(branch[2]) + 1, *([after] if branch[1] else [])]
        else:
            is_global = "[" in statement and (".global" in statement or not _OWN_MEMORY.search(statement))
            stops, following = is_global or bool(_CONTROL.search(statement)), [after]
        if stops:
            yield at
        else:
            ahead += following


def _starts_loop(text: str, label: str, at: int) -> bool:
    """Whether a branch after `at` goes back to the label."""
    return text.find(label + ";", at) >= 0


def _is_guarded_access(skipped: str) -> bool:
    """Whether the code that a branch skips accesses global memory and has no loop.

    The wait then goes before the branch. One inside each such `if` would keep their loads from overlapping.
    """
    labels = re.finditer(r"(\$L__\w+):", skipped)
    return ".global" in skipped and not any(_starts_loop(skipped, label[1], label.end()) for label in labels)
