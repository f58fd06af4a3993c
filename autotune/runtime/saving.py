"""Pickles and copies of the public classes, which name nothing internal."""

from abc import ABC, abstractmethod
from typing import Any

from autotune.common.paths import Location, Server
from autotune.migrations.pickles import State


class Saved(ABC):
    """An object that is saved as the arguments of its public constructor, and is made again by that constructor.

    A public class sets `__module__ = "autotune"`. The attributes that a user gave the object are saved too.
    """

    @abstractmethod
    def _arguments(self) -> State:
        """The documented keywords that make an equal object."""

    @staticmethod
    @abstractmethod
    def _migrated(state: State) -> State:
        """The documented keywords for an object that an earlier release saved as its private attributes."""

    def __getstate__(self) -> tuple[State, State]:
        return self._arguments(), _public(vars(self))

    def __setstate__(self, state: tuple[State, State] | State) -> None:
        arguments, attributes = state if isinstance(state, tuple) else (self._migrated(state), _public(state))
        public: Any = next(kind for kind in type(self).__mro__ if kind.__module__ == "autotune")
        public.__init__(self, **arguments)
        vars(self).update(attributes)


def db_argument(db: Location | None) -> str | None:
    """The `db` that names this database again. None stays None, so a password in AUTOTUNE_DB is never saved."""
    return None if db is None else db.url if isinstance(db, Server) else str(db)


def _public(attributes: State) -> State:
    return {name: value for name, value in attributes.items() if not name.startswith("_")}
