"""The limits that a caller puts on how a problem is computed."""

from dataclasses import dataclass
from numbers import Real

from autotune.common.errors import InputError
from autotune.problems.tunable import Tunable


@dataclass(frozen=True)
class Limits:
    """What a caller will accept. `None` leaves the workspace free, and the error at its budget."""

    max_workspace: float | None = None
    max_error: float | None = None
    #: Only kernels in standard OpenCL C, and so none that use a vendor's matrix unit.
    portable: bool = False

    def __post_init__(self) -> None:
        workspace, error = self.max_workspace, self.max_error
        if workspace is not None and not (isinstance(workspace, Real) and workspace >= 0):
            raise InputError(f"max_workspace must be a number of bytes, 0 or more, not {workspace!r}")
        if error is not None and not (isinstance(error, Real) and error > 0):
            raise InputError(f"max_error must be a number above 0, not {error!r}")

    def error_budget(self, problem: Tunable) -> float:
        budget = problem.number_type.budget
        if self.max_error is not None and self.max_error > budget:
            raise InputError(
                f"max_error can only tighten the {problem.precision} budget; give {budget:g} or less, "
                f"not {self.max_error:g}"
            )
        return self.max_error or budget

    def allow(self, workspace_bytes: int, error: float = 0.0) -> bool:
        fits = self.max_workspace is None or workspace_bytes <= self.max_workspace
        return fits and (self.max_error is None or error <= self.max_error)
