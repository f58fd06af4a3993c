"""The Plans of all operations but convolutions."""

from autotune.graph.launches.attention import launch_attention
from autotune.graph.launches.common import GeneratedPlan
from autotune.graph.launches.gates import launch_gate
from autotune.graph.launches.maps import launch_map
from autotune.graph.launches.normalisers import launch_normaliser
from autotune.graph.launches.rows import launch_rows
from autotune.graph.launches.sizing import BY_RULE, Sizing
from autotune.graph.launches.windows import launch_window
from autotune.graph.operations import Attention, Gate, Map, Normaliser, Operation, RowMap, Window
from autotune.plans.facts import Facts
from autotune.store import TunedSizings


def generated_plan(
    operation: Operation, facts: Facts, *, sizing: Sizing = BY_RULE, dynamic_shape: bool = False
) -> GeneratedPlan:
    plan = GeneratedPlan(operation, facts, sizing, dynamic_shape=dynamic_shape)
    match operation:
        case Map():
            launch_map(plan, operation, facts)
        case RowMap():
            launch_rows(plan, operation, facts)
        case Attention():
            launch_attention(plan, operation, facts)
        case Window():
            launch_window(plan, operation, facts)
        case Gate():
            launch_gate(plan, operation, facts)
        case Normaliser():
            launch_normaliser(plan, operation, facts)
    return plan


def tuned_plan(
    operation: Operation, facts: Facts, winners: TunedSizings | None, *, dynamic_shape: bool
) -> GeneratedPlan:
    """The Plan of the operation's winner if that is still the one that was checked, and else that of the rules."""
    ruled = generated_plan(operation, facts, dynamic_shape=dynamic_shape)
    if dynamic_shape or not winners or not (winner := winners.get(ruled.finished().digest)):
        return ruled
    tuned = generated_plan(operation, facts, sizing=Sizing(winner.vector, winner.items))
    return tuned if tuned.finished().digest == winner.digest else ruled
