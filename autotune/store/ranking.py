"""Derives the winners from measurements and rounds. The order in which those were stored does not matter."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from autotune.outcome import Status
from autotune.store.records import Measurement, Round, Winner

#: The best of many single timings is partly luck. Until a round confirms it, a time counts as this much more.
HANDICAP = 1.1


def verdicts(measurements: Iterable[Measurement]) -> dict[str, Measurement]:
    """The latest measurement of each Plan, by its digest. An accident is not a verdict."""
    ordered = sorted(measurements, key=lambda measurement: (measurement.created_ns, measurement.id))
    return {found.digest: found for found in ordered if found.status != Status.INTERRUPTED}


def unconfirmed(measurement: Measurement) -> Winner:
    assert measurement.time_us is not None
    return Winner(measurement, measurement.time_us, measurement.time_us * HANDICAP)


def paces(measurements: Iterable[Measurement], rounds: Iterable[Round]) -> list[Winner]:
    """Every correct Plan, with the time that it is ranked by.

    A round replaces its entrants' times. A Plan that already trailed them stays behind the round's fastest,
    even if the card has since slowed down and its own old time now looks better.
    """
    ranked = {found.id: unconfirmed(found) for found in verdicts(measurements).values() if found.status == Status.OK}
    for held in sorted(rounds, key=lambda held: (held.created_ns, held.id)):
        if not (times := {key: time for key, time in held.times.items() if key in ranked}):
            continue
        leader, behind = min(ranked[key].pace for key in times), math.nextafter(min(times.values()), math.inf)
        for key, entry in ranked.items():
            if key in times:
                ranked[key] = Winner(entry.measurement, times[key], times[key])
            elif entry.pace >= leader and entry.measurement.created_ns <= held.created_ns:
                ranked[key] = Winner(entry.measurement, entry.time_us, max(entry.pace, behind))
    return list(ranked.values())


def winners(entries: Iterable[Winner], rounds: Sequence[Round] = ()) -> list[Winner]:
    """The best trade-offs of each algorithm and kernel source, and the finalists of the latest round.

    Keeping them apart means that an edit which outdates one kernel's results leaves the others' standing.
    """
    latest = max(rounds, key=lambda held: (held.created_ns, held.id)).times if rounds else {}
    kinds, kept = defaultdict(list), []
    for entry in entries:
        kinds[entry.measurement.algorithm, entry.measurement.revision].append(entry)
        if entry.measurement.id in latest:
            kept.append(entry)
    return _distinct(kept + [entry for kind in kinds.values() for entry in trade_offs(kind)])


def trade_offs(entries: Sequence[Winner]) -> list[Winner]:
    """The fastest for each limit on workspace, error and portability, with and without preparing the weights."""
    return _distinct(_front(entries, lambda e: e.pace) + _front(entries, lambda e: e.pace_with_preparing))


def _front(entries: Sequence[Winner], pace: Callable[[Winner], float]) -> list[Winner]:
    front: list[Winner] = []
    for entry in sorted(entries, key=lambda e: (pace(e), e.time_us, e.measurement.id)):
        if not any(_costs_no_more(faster.measurement, entry.measurement) for faster in front):
            front.append(entry)
    return front


def _costs_no_more(first: Measurement, second: Measurement) -> bool:
    return (
        first.workspace_bytes <= second.workspace_bytes
        and (first.error or 0) <= (second.error or 0)
        and first.portable >= second.portable
    )


def _distinct(entries: list[Winner]) -> list[Winner]:
    return in_order({entry.measurement.id: entry for entry in entries}.values())


def in_order(entries: Iterable[Winner]) -> list[Winner]:
    return sorted(entries, key=lambda entry: (entry.pace, entry.time_us, entry.measurement.id))
