"""Copies winners between databases. As a command, it makes the packaged results.db from tuning databases:

python -m benchmarks.databases first.db second.db
"""

import sys
import tempfile
from collections.abc import Container, Sequence
from pathlib import Path

from autotune import paths
from autotune.algorithms import packaged_spaces
from autotune.facts import Facts
from autotune.problem import Limits, Problem
from autotune.selection.fitting import Fitter
from autotune.store import Round, Store, Winner, ranking


def opened(path: Path) -> Store:
    if (store := Store.existing(path)) is None:
        raise SystemExit(f"{path} holds no results")
    return store


def copy_winners(sources: Sequence[Store], target: Store, *, without: Container[Problem] = ()) -> None:
    """Copies the best trade-offs among the winners that today's kernels still give."""
    found: dict[tuple[Problem, Facts], list[Winner]] = {}
    for source in sources:
        for problem, facts in source.tuned():
            if problem not in without:
                fitter = Fitter(problem, facts, Limits(), packaged_spaces(facts.profile))
                winners = source.winners(problem, facts)
                # If the fastest is outdated, the rest would hide the better guess that the selection makes.
                if fitter.current(winners[0].measurement):
                    current = (winner for winner in winners if fitter.current(winner.measurement))
                    found.setdefault((problem, facts), []).extend(current)

    for (problem, facts), winners in found.items():
        # One Plan may have been measured in several sources. The faster entry comes last, and stays.
        distinct = {winner.measurement.digest: winner for winner in reversed(ranking.in_order(winners))}
        kept = ranking.trade_offs(list(distinct.values()))
        if confirmed := {winner.measurement.id: winner.time_us for winner in kept if winner.pace == winner.time_us}:
            rounds = [Round(unit="copied", times=confirmed)]
        else:
            rounds = []
        target.add(problem, facts, [winner.measurement for winner in kept], rounds)


def main(sources: Sequence[str]) -> None:
    packaged = paths.packaged("results.db")
    with tempfile.TemporaryDirectory(dir=packaged.parent) as folder:
        fresh = Path(folder, "results.db")
        copy_winners([opened(Path(source)) for source in sources], Store.create(fresh))
        print(f"{len(opened(fresh).tuned())} problems, {fresh.stat().st_size} bytes")
        fresh.replace(packaged)


if __name__ == "__main__":
    main(sys.argv[1:])
