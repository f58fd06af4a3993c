"""Which trials of one problem on one device are about the same thing.

A result belongs to an algorithm and a configuration. The digest of its Plan only tells which code was measured.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from autotune.algorithms import ALGORITHMS
from autotune.plans.outcome import Status
from autotune.store.records import Measurement

#: An algorithm, a revision of its kernel files, and how often its Plans had changed under that revision.
Generation = tuple[str, str, int]


def configuration_key(algorithm: str, config: Mapping[str, int]) -> Hashable:
    """A key that stays the same for a configuration, even if parameters were renamed or added since it was stored."""
    known = ALGORITHMS.get(algorithm)
    try:
        if known and config.keys() != known.parameters().keys():
            defaults = {name: field.default for name, field in known.parameters().items()}
            return algorithm, frozenset((defaults | known.with_current_names(config)).items())
        return algorithm, frozenset(config.items())
    except (AttributeError, TypeError):  # A damaged row. Validation refuses it before it is used.
        return algorithm, repr(config)


def key_of(trial: Measurement) -> Hashable:
    return configuration_key(trial.algorithm, trial.config)


def oldest_first(trials: Iterable[Measurement]) -> list[Measurement]:
    return sorted(trials, key=lambda trial: (trial.created_ns, trial.id))


def latest_by_plan(trials: Iterable[Measurement]) -> dict[str, Measurement]:
    """The latest trial of each Plan, by its digest. Interrupted trials say nothing about a Plan, and are ignored."""
    return {trial.digest: trial for trial in oldest_first(trials) if trial.status != Status.INTERRUPTED}


def failed_plans(trials: Iterable[Measurement]) -> set[str]:
    """The digests of the Plans whose latest trial failed."""
    return {digest for digest, trial in latest_by_plan(trials).items() if trial.status != Status.OK}


def replacements(trials: Iterable[Measurement]) -> dict[str, Measurement]:
    """Maps a trial's id to the first later trial in which its configuration passed with a changed Plan.

    A later failure replaces nothing here. It bars the configuration only while it gives the Plan that failed, which
    the selection looks up, so mending a broken kernel brings its winners back.
    """
    unreplaced: dict[Hashable, list[Measurement]] = defaultdict(list)
    found: dict[str, Measurement] = {}
    for trial in oldest_first(trial for trial in trials if trial.status == Status.OK):
        earlier = unreplaced[key_of(trial)]
        if earlier and earlier[0].digest != trial.digest:
            found |= {old.id: trial for old in earlier}
            earlier.clear()
        earlier.append(trial)
    return found


def generations(trials: Iterable[Measurement]) -> dict[str, Generation]:
    """Groups the trials that were measured with the same code, and gives each one's group by its id.

    An edited kernel file shows in the revision. An edit of the algorithm's Python does not, and shows only when a
    configuration of the group comes back with another Plan.
    """
    plans: dict[tuple[str, str], list[dict[Hashable, str]]] = defaultdict(lambda: [{}])
    found = {}
    for trial in oldest_first(trials):
        groups = plans[trial.algorithm, trial.revision]
        if trial.status == Status.OK and groups[-1].setdefault(key := key_of(trial), trial.digest) != trial.digest:
            groups.append({key: trial.digest})
        found[trial.id] = trial.algorithm, trial.revision, len(groups)
    return found
