"""Tunes several devices at once: a tuner for each model, whose work its devices share."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

from threadpoolctl import threadpool_limits

from autotune.common import interrupts, paths
from autotune.common.errors import DeviceError, InputError, extra
from autotune.devices import Device, choose_devices
from autotune.layers import Layer
from autotune.plans.outcome import Status
from autotune.store.rows import device_id
from autotune.tuning.cluster import Scheduler
from autotune.tuning.local_measurer import LocalMeasurer
from autotune.tuning.measurer import Measurer, Member
from autotune.tuning.progress import POLL_SECONDS, Progress
from autotune.tuning.results import Result
from autotune.tuning.settings import Settings
from autotune.tuning.tuner import Tuner


@contextmanager
def members(wanted: Sequence[int | str], scheduler: Scheduler | None = None) -> Iterator[list[Member]]:
    """The devices that `--device` names, attached here or offered on a cluster."""
    if scheduler:
        with extra("cluster"):
            from autotune.tuning.cluster.client import Cluster
        with closing(Cluster(scheduler)) as cluster:
            yield cluster.members(wanted)
    else:
        devices = choose_devices(wanted)
        building = sum(not device.remote for device in devices)
        yield [Member(device, partial(LocalMeasurer, device, sharers=building)) for device in devices]


@dataclass(eq=False)
class DeviceModel:
    """Devices that the database does not tell apart."""

    device: Device
    members: list[Member]
    tuner: Tuner
    progress: Progress = field(default_factory=lambda: Progress(0))
    results: Sequence[Result] = ()
    #: What ended its tuning early, while that of the other models went on.
    error: str | None = None


class MultiDeviceTuner:
    def __init__(
        self,
        layers: Sequence[Layer],
        members: Sequence[Member],
        db: paths.Location,
        settings: Settings,
        profile: str | None = None,
    ) -> None:
        self._timeouts = settings.timeouts
        alike = defaultdict(list)
        for member in members:
            alike[device_id(member.device.facts)].append(member)
        self.models: list[DeviceModel] = []
        for group in alike.values():
            # Cards of one model can differ a little, and every Plan must run on each.
            least = min(group, key=lambda member: (len(member.device.facts.features), member.device.facts.memory_bytes))
            device = least.device.with_profile(profile)
            try:
                self.models.append(DeviceModel(device, group, Tuner(layers, device, db, settings)))
            except InputError as error:
                raise InputError(f"on {device.facts.name}: {error}") if len(alike) > 1 else error from None

    @interrupts.catching_lost()
    def run(self, report: Callable[[Progress], None] = lambda progress: None) -> None:
        """Gives each model its results, or its error. With one model alone, the error is raised."""
        # Each search limits BLAS to one thread and then restores the setting. Searches in several threads could
        # restore each other's limit for good, so the original setting is saved and restored here.
        limit = threadpool_limits(1, user_api="blas")
        with limit, futures.ThreadPoolExecutor(len(self.models)) as threads, ExitStack() as stack:
            opened = {
                model: [stack.enter_context(closing(member.open(self._timeouts))) for member in model.members]
                for model in self.models
            }
            if len(opened) == 1:
                ((model, measurers),) = opened.items()
                model.results = model.tuner.run(report, measurers)
                model.progress = model.tuner.progress
                return
            for model in self.models:
                stack.callback(model.tuner.stop)
            running = {threads.submit(self._tune, model, measurers) for model, measurers in opened.items()}
            while running:
                ended, running = futures.wait(running, timeout=POLL_SECONDS)
                for thread in ended:
                    thread.result()
                interrupts.raise_lost()
                report(self.progress)

    @property
    def results(self) -> list[Result]:
        return [result for model in self.models for result in model.results]

    @property
    def failure(self) -> str | None:
        """Why the run did not do all that was asked."""
        causes = {
            model: cause
            for model in self.models
            if (cause := model.error or next((result.failure for result in model.results if result.failure), None))
        }
        named = len(self.models) > 1
        return ". ".join(named * f"on {model.device.facts.name}: " + cause for model, cause in causes.items()) or None

    def _tune(self, model: DeviceModel, measurers: Sequence[Measurer]) -> None:
        try:
            model.results = model.tuner.run(partial(setattr, model, "progress"), measurers)
        except (DeviceError, InputError) as error:
            model.error = str(error)

    @property
    def progress(self) -> Progress:
        done = statistics.fmean(1 if model.results or model.error else model.progress.done for model in self.models)
        slowest = min(self.models, key=lambda model: model.progress.done)
        layer = slowest.progress.layer and f"{slowest.progress.layer} on {slowest.device.facts.name}"
        statuses = sum((model.progress.statuses for model in self.models), Counter[Status]())
        return Progress(done, statuses, layer, slowest.progress.best_us)
