"""Turns the outcome of a trial into the record that is stored."""

from autotune.plans.outcome import Outcome
from autotune.selection.fitting import Candidate
from autotune.store import Measurement


def measurement_of(candidate: Candidate, outcome: Outcome) -> Measurement:
    algorithm, plan = candidate.algorithm, candidate.plan
    return Measurement(
        algorithm=algorithm.name,
        config=algorithm.config,
        digest=plan.digest,
        revision=plan.revision,
        workspace_bytes=plan.workspace_bytes,
        prepared_bytes=plan.prepared_bytes,
        portable=algorithm.portable,
        **vars(outcome),
    )
