"""Who ran each convolution in its latest call. A graph knows a model only by the weights that it is given."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from autotune.graph.partition import Times
from autotune.problems.convolution import Problem
from autotune.selection import Choice


@dataclass(frozen=True)
class Verdict:
    reason: str
    runner: str | None = "pytorch"
    problem: Problem | None = None
    #: Our best kernel for it, even if PyTorch's is faster.
    choice: Choice | None = None
    times: Times | None = None
    fused: tuple[str, ...] = ()


NOT_RUN = Verdict("it has not run through convert or the autotune backend yet", runner=None)


class Site(NamedTuple):
    """A convolution in a traced graph."""

    name: str
    #: The position among the graph's inputs of the parameter or buffer that its weights come from.
    source: int | None
    #: The settings of a converted layer.
    settings: str | None
    verdict: Callable[[], Verdict]


class Latest:
    """Holds a converted layer's latest verdict for as long as the layer lives."""

    verdict: Callable[[], Verdict] = staticmethod(lambda: NOT_RUN)


#: By the layers' settings.
converted: "weakref.WeakValueDictionary[str, Latest]" = weakref.WeakValueDictionary()


class ByTensor:
    """A table for each tensor, which lasts as long as its memory. A weak reference would stop `swap_tensors`."""

    def __init__(self) -> None:
        self._tables: weakref.WeakKeyDictionary[Any, dict[int, dict[Hashable, Any]]] = weakref.WeakKeyDictionary()

    def __getitem__(self, tensor: Tensor) -> dict[Hashable, Any]:
        return self._tables.setdefault(tensor.untyped_storage(), {}).setdefault(tensor.storage_offset(), {})


_sites = ByTensor()


def sites_of(tensor: Tensor) -> Sequence[Site]:
    """The convolutions that took their weights from a tensor, in the latest graph that did."""
    found: Sequence[Site] = _sites[tensor].get("latest", ())
    return found


class Tracker:
    """Files a graph's convolutions in each call. Those with computed weights go under the input `fallback`."""

    def __init__(self, sites: Iterable[Site], fallback: int | None) -> None:
        self._by_input: dict[int, list[Site]] = defaultdict(list)
        self._converted: list[tuple[Latest, Site]] = []
        for site in sites:
            if site.settings:
                self._converted.append((converted.setdefault(site.settings, Latest()), site))
            elif (position := fallback if site.source is None else site.source) is not None:
                self._by_input[position].append(site)

    def note_call(self, inputs: Sequence[Any]) -> None:
        for latest, site in self._converted:
            latest.verdict = site.verdict
        for position, sites in self._by_input.items():
            if (table := _sites[inputs[position]]).get("latest") is sites:  # Then so are the others.
                return
            table["latest"] = sites
