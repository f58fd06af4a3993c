"""The launch of a map with statistics of its rows: see kernels/graph/rows.cl."""

from dataclasses import replace

from autotune.algorithms.builder import ceil_div, round_up
from autotune.graph.expressions import Node, as_code
from autotune.graph.launches.common import Access, GeneratedPlan, with_rank
from autotune.graph.launches.sizing import BY_RULE, Grid, Sizing
from autotune.graph.operations import RowMap
from autotune.graph.tensors import merged_axes
from autotune.plans.facts import Facts

#: The most work-items that share a row, the loads that each should have of it, and the most elements that it may.
MAX_SHARERS, STEPS, MAX_ELEMENTS = 64, 3, 32
#: The fewest axes of rows in a dynamic-shape program.
DYNAMIC_RANK = 2


def schedule(
    operation: RowMap, facts: Facts, sizing: Sizing = BY_RULE, dynamic_shape: bool = False
) -> tuple[Access, int] | None:
    """How work-items visit the rows, and how many share each. There is none for rows that are long or scattered."""
    output, views = operation.output, (operation.output, *operation.operands)
    (lengths, of_terms), (sizes, of_rows) = (
        merged_axes([output.shape[a] for a in axes], [[view.strides[a] for a in axes] for view in views])
        for axes in ([a for a in output.order if (a in operation.axes) == wanted] for wanted in (True, False))
    )
    if len(lengths) != 1:
        return None
    sizes, of_rows = with_rank(DYNAMIC_RANK * dynamic_shape, sizes, of_rows)
    merged = [
        replace(view, shape=(*sizes, *lengths), strides=(*rows, *terms))
        for view, rows, terms in zip(views, of_rows, of_terms, strict=True)
    ]
    (length,), vector, sharers = lengths, 1, 1
    if all(view.strides[-1] in (0, 1) for view in merged):  # Otherwise neighbours had better take adjacent rows.
        vector = sizing.vector_for(length, merged, facts, dynamic_shape)
        sharers = min(MAX_SHARERS, sizing.items_for(facts), 1 << (ceil_div(length, vector * STEPS) - 1).bit_length())
    return (Access(merged, vector), sharers) if length <= sharers * MAX_ELEMENTS else None


def launch_rows(plan: GeneratedPlan, operation: RowMap, facts: Facts) -> None:
    found = schedule(operation, facts, plan.sizing, plan.dynamic_shape) or schedule(operation, facts)
    assert found
    (access, sharers), statistics = found, operation.statistics
    length = access.views[0].shape[-1]
    rows, items = operation.output.size // length, plan.sizing.items_for(facts)
    names: dict[Node, str] = {view: f"x[{number}]" for number, view in enumerate(operation.operands)}
    names |= {one: f"statistics[{number}]" for number, one in enumerate(statistics)}
    terms = (
        f"if (stage == {number}) {{\n{as_code(one.term, names, plan.number)}}}\n"
        for number, one in enumerate(statistics)
    )
    stages = ("".join(terms) + as_code(operation.value, names, plan.number)).strip().replace("\n", " \\\n")
    steps = ceil_div(length, sharers * access.lanes)
    defines: dict[str, int | str] = {"ROWS": plan.sized(rows), "TERMS": plan.sized(length)}
    defines |= {"SHARERS": sharers, "STEPS": round_up(steps, STEPS) if plan.dynamic_shape else steps}
    defines |= {"STATISTICS": len(statistics), "MAXIMA": sum(one.is_maximum << n for n, one in enumerate(statistics))}
    plan.launch(
        "rows", access, Grid(ceil_div(rows * sharers, items), items), defines, generated=f"#define STAGES {stages}\n"
    )
