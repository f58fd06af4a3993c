"""Writes a bundle's targets, steps and Plans as the C tables that runners/native/bundle.h declares."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from autotune.checking.slices import in_wider_tensors
from autotune.export import checks, names
from autotune.export.checks import Recording
from autotune.export.families import WORDS, family_of
from autotune.export.targets import Target
from autotune.layers import Layer
from autotune.plans.facts import RELEASE
from autotune.plans.plan import Plan
from autotune.runners import serial

BYTES_PER_LINE = 96
PREAMBLE = """\
// The bundle's Plans in their serial form, with the text of their kernels and the values that check them.

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"
"""


@dataclass(frozen=True)
class Candidate:
    algorithm: str
    plan: Plan
    #: What is checked and timed in its place.
    trial: Plan


@dataclass(frozen=True)
class Step:
    name: str
    candidates: Sequence[Candidate]
    check: Recording = field(default_factory=Recording)
    #: How often it runs in each call of the network.
    count: int = 1
    bindings: bytes = b""

    @classmethod
    def of_layer(cls, layer: Layer, target: Target) -> "Step":
        candidates = [
            Candidate(one.algorithm.name, one.plan, in_wider_tensors(one.plan, layer.problem, target.facts))
            for one in target.candidates(layer)
        ]
        operands = tuple(one.name for one in candidates[0].plan.buffers if one.role.external)
        return cls(layer.name, candidates, checks.of_layer(layer.problem, operands), layer.count)


@dataclass(frozen=True)
class Whole:
    """What a network has beside its steps: see `at_target`."""

    tensors: Plan = field(default_factory=lambda: Plan((), (), ()))
    check: Recording = field(default_factory=Recording)
    faults: Sequence[str] = ()


class Tables:
    """Collects C arrays, and holds each only once. The methods return initialisers."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[str, str], str] = {}
        self._spans: dict[bytes, str] = {}
        self._texts: dict[str, int] = {}
        self._serial: dict[str, bytes] = {}

    def target(self, target: Target, steps: Sequence[Step], *, verified: bool, whole: Whole | None = None) -> str:
        whole = whole or Whole()
        candidates = [self._candidates(step) for step in steps]
        keys = [_key(*step.check, *(one.plan.digest for one in step.candidates)) for step in steps]
        repeats = Counter[str]()
        for key, step in zip(keys, steps, strict=True):
            repeats[key] += step.count
        rows = [
            _struct(
                names.literal(step.name),
                key,
                repeats.pop(key, 0),
                own,
                self._check(step.check),
                self._span(step.bindings),
            )
            for step, key, own in zip(steps, keys, candidates, strict=True)
        ]
        driver, _, release = target.facts.driver.partition(RELEASE)
        # The bundle looks for the model at the end of a device's name, or of its version on Adreno: see at_is_model.
        device = map(names.literal, (target.facts.name.removeprefix("QUALCOMM "), driver, release))
        key = _key(target.name, *keys, *(step.bindings for step in steps), whole.tensors.digest, *whole.check)
        return _struct(
            *map(names.literal, (target.name, family_of(target.facts))),
            *(["NULL"] * 3 if target.portable_for else device),
            *(int(verified), key, self._counted("at_step", rows)),
            *(self._plan(whole.tensors), self._check(whole.check), self._span(serial.fields(*whole.faults))),
        )

    def header(self, sizes: Sequence[Sequence[str]]) -> str:
        """The whole file. It ends with `at_bundles`, which has the targets of each input size."""
        families = self._counted("at_family", [_struct(*map(names.literal, pair)) for pair in WORDS.items()])
        texts = self._array("at_span", _rows(self._span(text.encode()) for text in self._texts))
        bundles = _rows([_struct(self._counted("at_target", targets), families, texts) for targets in sizes])
        arrays = (f"static const {kind} {name}[] = {body};\n" for (kind, body), name in self._arrays.items())
        end = f"static const at_bundle at_bundles[] = {bundles};\n\n#pragma GCC diagnostic pop\n"
        return "\n".join([PREAMBLE, *arrays, end])

    def _candidates(self, step: Step) -> str:
        programs = [one.plan.programs for one in step.candidates]
        rows = [
            _struct(names.literal(one.algorithm), programs.index(own), self._plan(one.plan), self._plan(one.trial))
            for one, own in zip(step.candidates, programs, strict=True)
        ]
        return self._counted("at_candidate", rows)

    def _plan(self, plan: Plan) -> str:
        if plan.digest not in self._serial:
            ordered = replace(plan, buffers=tuple(sorted(plan.buffers, key=lambda one: not one.role.external)))
            self._serial[plan.digest] = serial.dumps(ordered, self._text)
        return self._span(self._serial[plan.digest])

    def _text(self, text: str) -> bytes:
        return serial.fields(self._texts.setdefault(text, len(self._texts)))

    def _check(self, check: Recording) -> str:
        return _struct(*map(self._span, check))

    def _span(self, data: bytes) -> str:
        if data not in self._spans:
            lines = (data[start : start + BYTES_PER_LINE] for start in range(0, len(data) or 1, BYTES_PER_LINE))
            self._spans[data] = _struct(self._array("unsigned char", "\n".join(map(names.literal, lines))), len(data))
        return self._spans[data]

    def _counted(self, kind: str, rows: Sequence[str]) -> str:
        return f"{len(rows)}, {self._array(kind, _rows(rows))}"

    def _array(self, kind: str, body: str) -> str:
        return self._arrays.setdefault((kind, body), f"at_{len(self._arrays)}")


def _struct(*members: object) -> str:
    return "{" + ", ".join(map(str, members)) + "}"


def _rows(rows: Iterable[str]) -> str:
    return "{\n" + "".join(f"    {row},\n" for row in rows) + "}"


def _key(*parts: object) -> str:
    return f"0x{hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}u"
