"""What `autotune best --code` prints."""

from typing import Any

from autotune.common.wording import duration, printable, settings
from autotune.selection import Choice


def listing(report: dict[str, Any], choice: Choice) -> str:
    """OpenCL C, with all else in comments. Each program is built on its own."""

    def comments(*lines: str) -> str:
        return "".join(f"// {printable(line)}.\n" for line in lines)

    plan, parts = choice.plan, []
    rivals = [
        f"{duration(one['time_us'])}: {one['algorithm']} {settings(one['config'])}" for one in report.get("top", ())
    ]
    heading = f"{report['name']}: {choice.algorithm.problem}, {report['precision']}, {report['layout']}"
    origin = f"{report['algorithm']} on {report['device']} ({choice.source}): {settings(report['config'])}"
    for number, program in enumerate(plan.programs, start=1):
        launches = [
            f"{when}: {launch.kernel}, global size {list(launch.global_size)}, local size {list(launch.items)}"
            for when, stage in (("Once for the weights", plan.prepare), ("In each call", plan.launches))
            for launch in stage
            if launch.program == program
        ]
        title = f"Program {number} of {len(plan.programs)}, built with {program.options or 'no options'}"
        parts.append(comments(title, *launches) + program.text)
    return "\n".join([comments(heading, origin, *rivals), *parts])
