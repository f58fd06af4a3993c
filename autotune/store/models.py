"""The schema. A change here needs a migration in migrations/versions, and an entry in `SCHEMAS`."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Dialect, Double, ForeignKey, Index, String, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

#: The migrations, oldest first. A reader changes nothing, so it has to understand each of them.
SCHEMAS = ("autotune_1", "autotune_2", "autotune_3", "autotune_4", "autotune_5")


class Text(TypeDecorator[str]):
    """A string column that escapes NULs and lone surrogates, which names and compilers' logs may hold."""

    impl, cache_ok = String, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


class Base(DeclarativeBase):
    type_annotation_map = {str: Text, int: BigInteger, float: Double, dict[str, Any]: JSON}  # noqa: RUF012


class DeviceRow(Base):
    """A device model with one driver. Its id is a digest of both, so every database agrees on it."""

    __tablename__ = "devices"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    name: Mapped[str]
    driver: Mapped[str]
    facts: Mapped[dict[str, Any]]


class ProblemRow(Base):
    """A problem. Its id is a digest of the other columns."""

    __tablename__ = "problems"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    shape: Mapped[dict[str, Any]]
    precision: Mapped[str]
    layout: Mapped[str]
    sparsity: Mapped[str]


class Added:
    """The columns of a `records.Entry`. Tuning only ever adds such rows."""

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    created_ns: Mapped[int]


class NameRow(Added, Base):
    """What a user's file called a problem."""

    __tablename__ = "names"

    problem_id: Mapped[str] = mapped_column(ForeignKey("problems.id"))
    name: Mapped[str]


class CeilingsRow(Added, Base):
    """A stored `records.Ceilings`."""

    __tablename__ = "ceilings"

    device_id: Mapped[str] = mapped_column(ForeignKey("devices.id"))
    flops: Mapped[float]
    bandwidth: Mapped[float]


class UnitRow(Added, Base):
    """Which device model was found at a place, such as a phone's address or a host's second card."""

    __tablename__ = "units"

    device_id: Mapped[str] = mapped_column(ForeignKey("devices.id"))
    unit: Mapped[str]


class SizingRow(Added, Base):
    """A stored `records.TunedSizing`, with the name of the launcher through which it was checked."""

    __tablename__ = "sizings"

    device_id: Mapped[str] = mapped_column(ForeignKey("devices.id"))
    launcher: Mapped[str]
    step: Mapped[str] = mapped_column(String(32))
    vector: Mapped[int]
    items: Mapped[int]
    digest: Mapped[str] = mapped_column(String(32))


class OnDevice:
    problem_id: Mapped[str] = mapped_column(ForeignKey("problems.id"))
    device_id: Mapped[str] = mapped_column(ForeignKey("devices.id"))


class MeasurementRow(Added, OnDevice, Base):
    """A stored `records.Measurement`."""

    __tablename__ = "measurements"
    __table_args__ = (Index("measurements_of_problem", "problem_id", "device_id", "status", "digest"),)

    algorithm: Mapped[str]
    config: Mapped[dict[str, Any]]
    digest: Mapped[str] = mapped_column(String(32))
    revision: Mapped[str] = mapped_column(String(32))
    status: Mapped[str]
    reason: Mapped[str]
    time_us: Mapped[float | None]
    prepare_us: Mapped[float | None]
    error: Mapped[float | None]
    workspace_bytes: Mapped[int]
    prepared_bytes: Mapped[int]
    portable: Mapped[bool]


class RoundRow(Added, OnDevice, Base):
    """A stored `records.Round`."""

    __tablename__ = "rounds"
    __table_args__ = (Index("rounds_of_problem", "problem_id", "device_id"),)

    unit: Mapped[str]
    times: Mapped[dict[str, Any]]


class WinnerRow(OnDevice, Base):
    """A winner, which `Ranking.winners` derives from the measurements and the rounds."""

    __tablename__ = "winners"
    __table_args__ = (Index("winners_of_problem", "problem_id", "device_id"),)

    measurement_id: Mapped[str] = mapped_column(ForeignKey("measurements.id"), primary_key=True)
    time_us: Mapped[float]
    #: `Winner.ranking_us`.
    pace: Mapped[float]
