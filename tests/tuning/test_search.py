import itertools
import math
import statistics

import pytest

from autotune.common.errors import InputError
from autotune.search import minimize
from autotune.search.strategies import STRATEGIES
from autotune.search.study import Search

SPACE = {"a": [8, 1, 4, 2], "b": ["x", "y", "z"], "c": [[1], [2]], "d": [7]}
WIDE = {name: list(range(10)) for name in "abcdefgh"}


def bowl(config):
    return 1 + sum((value - 3) ** 2 * weight for weight, value in enumerate(config.values(), start=1)) / 100


@pytest.mark.parametrize("sampler", STRATEGIES)
def test_every_valid_configuration_is_tried_once(sampler):
    def valid(config):
        return config["a"] != 4 or config["b"] == "x"

    tried = minimize(SPACE, lambda config: config["a"] - 2, valid=valid, trials=100, sampler=sampler)
    everything = [dict(zip(SPACE, values, strict=True)) for values in itertools.product(*SPACE.values())]
    assert sorted(str(config) for config, _ in tried) == sorted(str(config) for config in everything if valid(config))
    assert all(value == config["a"] - 2 for config, value in tried)


@pytest.mark.parametrize("sampler", ["model", "tpe", "random"])
def test_a_seed_fixes_the_proposals(sampler):
    first, again, other = (minimize(WIDE, bowl, trials=15, seed=seed, sampler=sampler) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("shift", [0, -5])
def test_the_model_beats_chance_among_a_hundred_million(shift):
    def best(sampler):
        runs = (minimize(WIDE, lambda c: bowl(c) + shift, trials=80, seed=seed, sampler=sampler) for seed in range(3))
        return statistics.mean(min(value for _, value in tried) for tried in runs) - shift - 1

    assert best("model") < best("random") / 3


def test_failures_are_learned_from():
    tried = minimize(WIDE, lambda config: math.inf if config["h"] > 3 else bowl(config), trials=80)
    assert sum(math.isinf(value) for _, value in tried[30:]) < 15  # Chance would give 30.


def test_nothing_but_failures():
    assert len(minimize(WIDE, lambda config: math.nan, trials=20)) == 20


def test_rare_valid_configurations_are_found():
    tried = minimize(WIDE, bowl, valid=lambda config: config["a"] == config["b"] == config["c"] == 9, trials=20)
    assert len(tried) == 20


@pytest.mark.parametrize(
    "arguments", [{"sampler": "best"}, {"trials": -1}, {"parameters": {"a": []}}, {"parameters": {}}]
)
def test_bad_arguments(arguments):
    with pytest.raises(InputError):
        minimize(**{"parameters": WIDE, "objective": bowl, "trials": 5} | arguments)


def test_enqueued_configurations_come_first_and_earlier_measurements_are_not_repeated():
    search = Search({"f": {"a": (1, 2, 3)}, "g": {"b": (1, 2)}}, lambda family, config: True, seed=0)
    search.remember("f", {"a": 2}, 5.0)
    for family, config in (("f", {"a": 2}), ("f", {"a": 99}), ("g", {"b": 2})):
        search.enqueue(family, config)
    proposals = [(proposal.family, *proposal.config.values()) for proposal in iter(search.ask, None)]
    assert proposals[0] == ("g", 2)
    assert sorted(proposals) == [("f", 1), ("f", 3), ("g", 1), ("g", 2)]


def test_slow_and_dropped_families_get_few_trials():
    search = Search(dict.fromkeys(("fast", "slow", "dropped"), WIDE), lambda family, config: True, seed=0)
    search.drop("dropped")
    families = []
    for proposal in itertools.islice(iter(search.ask, None), 60):
        search.tell(proposal, bowl(proposal.config) * (4 if proposal.family == "slow" else 1))
        families.append(proposal.family)
    assert "dropped" not in families
    assert families.count("slow") < 10
    assert len(search.study.trials) == 60
