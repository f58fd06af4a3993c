"""Sorts histories into views: the layers that belong on one set of charts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from autotune.common.wording import printable
from autotune.plans.facts import Facts
from autotune.report.drawing import shortened
from autotune.report.histories import History
from autotune.store import Ceilings, Store

#: A view with more layers than this is split by batch.
MAX_ROWS = 30


@dataclass(frozen=True)
class View:
    """Layers of one precision and layout on one device."""

    facts: Facts
    histories: Sequence[History]
    ceilings: Ceilings | None

    @property
    def kind(self) -> str:
        problems = [history.layer.problem for history in self.histories]
        batches = {problem.batch for problem in problems}
        batch = f", batch {min(batches)}" if len(batches) == 1 else ""
        return f"{problems[0].precision}, {problems[0].layout}{batch}"

    @cached_property
    def rows(self) -> dict[str, History]:
        """The histories by short, distinct labels. Two networks may use one name, and one network several batches."""
        names = Counter(history.layer.name for history in self.histories)
        rows: dict[str, History] = {}
        for history in self.histories:
            layer, label = history.layer, shortened(history.layer.name)
            if names[layer.name] > 1 and "batch" not in self.kind:
                label += f", batch {layer.problem.batch}"
            if layer.problem.pruned:
                label += f", {layer.problem.sparsity}"
            if names[layer.name] > 1 and layer.problem.epilogue.fields():
                label += f", {layer.problem.epilogue}"
            while label in rows:
                label += "′"  # noqa: RUF001
            rows[label] = history
        return rows

    @property
    def left_out(self) -> int:
        return sum(len(history.trials) - len(history.counted) for history in self.histories)

    @property
    def tuned(self) -> dict[str, History]:
        return {label: history for label, history in self.rows.items() if history.best}


def views(histories: Sequence[History], stores: Sequence[Store]) -> list[View]:
    """The views, the one with the most trials first. The ceilings come from the first store that has them."""
    groups: dict[tuple[Facts, str, str], list[History]] = {}
    for history in histories:
        problem = history.layer.problem
        groups.setdefault((history.facts, problem.precision, problem.layout), []).append(history)

    found = []
    for (facts, _, _), group in groups.items():
        ceilings = next(filter(None, (store.ceilings(facts) for store in stores)), None)
        batches = sorted({history.layer.problem.batch for history in group})
        parts = [[history for history in group if history.layer.problem.batch == batch] for batch in batches]
        found += [View(facts, part, ceilings) for part in (parts if len(group) > MAX_ROWS else [group])]
    return sorted(found, key=lambda view: -sum(len(history.counted) for history in view.histories))


def device_names(devices: Sequence[Facts]) -> dict[Facts, str]:
    """Each device's name, with its driver where a model has had several."""
    models = Counter(facts.name for facts in set(devices))
    return {
        facts: printable(facts.name + (f", driver {facts.driver}" if models[facts.name] > 1 else ""))
        for facts in devices
    }
