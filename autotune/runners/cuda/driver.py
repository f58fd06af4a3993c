"""The CUDA driver's API, whose functions return a status and then their results."""

from typing import Any

from autotune.common.errors import extra
from autotune.plans.outcome import Failure, Status

with extra("cuda"):
    from cuda.bindings import driver as cuda

__all__ = ["checked", "cuda"]


def checked(returned: tuple[Any, ...], failing_as: Status = Status.CRASHED) -> Any:
    """The result of a call, if it has one. An error is raised as a `Failure`."""
    status = returned[0]
    if status:
        # Another program may be holding the memory, so running out of it says nothing about a Plan.
        out_of_memory = status == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise Failure(Status.INTERRUPTED if out_of_memory else failing_as, f"the CUDA driver reports {status.name}")
    return returned[-1]
