"""Counts the trials that were cut short, to know when trying again is pointless."""

from collections import Counter
from collections.abc import Iterable

from autotune.common.errors import DeviceError
from autotune.plans.outcome import Outcome, Status
from autotune.plans.plan import Plan
from autotune.store import Measurement
from autotune.tuning.measurer import Measurer

#: A device is given up after this many interruptions in a row.
MAX_IN_A_ROW = 5
#: A kernel can reboot a phone, which looks like a lost link. So a Plan that was interrupted this often is left out.
MAX_FOR_A_PLAN = 3


class RetryPolicy:
    def __init__(self, earlier: Iterable[Measurement], *, remote: bool) -> None:
        self._remote = remote
        self._in_a_row: Counter[Measurer] = Counter()
        self._by_plan = Counter(found.digest for found in earlier if found.status == Status.INTERRUPTED)

    def note(self, measurer: Measurer, plan: Plan, outcome: Outcome) -> None:
        """Counts a trial's outcome, and raises after too many interruptions in a row."""
        if outcome.status != Status.INTERRUPTED:
            self._in_a_row[measurer] = 0
            return
        self._in_a_row[measurer] += 1
        self._by_plan[plan.digest] += 1
        if self._in_a_row[measurer] >= MAX_IN_A_ROW:
            link = "check the link, " if self._remote else ""
            raise DeviceError(
                f"a trial was cut short {MAX_IN_A_ROW} times in a row ({outcome.reason}); {link}free some memory or "
                "disk space or limit the workspace, and run the same command to resume"
            )

    def gives_up_on(self, plan: Plan) -> bool:
        return self._remote and self._by_plan[plan.digest] >= MAX_FOR_A_PLAN
