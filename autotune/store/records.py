"""What goes into the database and comes out of it, as plain values."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from autotune.plans.outcome import Status

#: The reason of a trial that passed, and was made only because its configuration served before a narrower search.
INCUMBENT = "the incumbent, outside the search"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A record that is never changed once stored. Its id is unique among all databases, so they can be merged."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created_ns: int = field(default_factory=time.time_ns)


@dataclass(frozen=True, kw_only=True)
class Measurement(Entry):
    """One trial of one configuration."""

    algorithm: str
    config: Mapping[str, int]
    #: `Plan.digest` and `Plan.revision`.
    digest: str
    revision: str
    status: Status
    reason: str = ""
    time_us: float | None = None
    prepare_us: float | None = None
    error: float | None = None
    workspace_bytes: int
    prepared_bytes: int
    #: Whether it uses nothing but standard OpenCL C.
    portable: bool = True


@dataclass(frozen=True, kw_only=True)
class Round(Entry):
    """A final round: the fastest configurations timed again, interleaved, on one physical card."""

    #: Which card: see `Device.instance_id`.
    unit: str
    #: Microseconds, by the id of the measurement.
    times: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Ceilings(Entry):
    """The peak arithmetic and bandwidth that were measured on a device, for the roofline chart."""

    #: Float32 operations a second, without any matrix unit.
    flops: float
    #: Bytes read plus written a second.
    bandwidth: float


@dataclass(frozen=True, kw_only=True)
class TunedSizing(Entry):
    """The vector width and work-group size that beat the rules for one of a network's generated steps."""

    #: The digest of the Plan that the rules give, which is the same for equal operations of any network.
    step: str
    vector: int
    items: int
    #: The digest of the Plan with which it passed its check.
    digest: str


#: By their `step`.
TunedSizings = Mapping[str, TunedSizing]


@dataclass(frozen=True)
class Winner:
    measurement: Measurement
    #: From its latest final round if it was in one, and otherwise from its measurement.
    time_us: float
    #: The time that it is ranked by: see `ranking`. Its column is called `pace`.
    ranking_us: float
    #: The driver that it was measured with, if that is not the one that was asked about.
    other_driver: str | None = None

    @property
    def ranking_with_preparing_us(self) -> float:
        return self.ranking_us + (self.measurement.prepare_us or 0.0)

    @property
    def confirmed(self) -> bool:
        """Whether it is ranked by the time of a final round."""
        return self.ranking_us == self.time_us
