"""Reaches another machine's shell through the user's own `adb` or `ssh`."""

import re
import shlex
import shutil
from dataclasses import dataclass

from autotune.common.errors import DeviceError, InputError

SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3")


class Unreachable(DeviceError):
    """A remote machine does not answer."""


@dataclass(frozen=True)
class Tool:
    """What differs between adb and ssh."""

    #: Where the runner is installed, as an expression for the remote shell.
    folder: str
    #: For messages: what an address must name, what to install, and what to check when nothing answers.
    target: str
    package: str
    advice: str
    #: Whether the tool passes every byte unchanged on every system. If not, see escaping.py.
    binary_safe: bool


TOOLS = {
    "adb": Tool(
        folder='"${TMPDIR:-/data/local/tmp}/autotune"',
        target="a serial from `adb devices`",
        package="Android's platform tools (apt install adb)",
        advice="check the cable, and that `adb devices` lists it as a device",
        binary_safe=False,
    ),
    "ssh": Tool(
        folder='"${XDG_CACHE_HOME:-$HOME/.cache}/autotune"',
        target="a host, as ssh takes it",
        package="OpenSSH's client (apt install openssh-client)",
        advice="check that ssh logs in there without asking anything",
        binary_safe=True,
    ),
}


def is_address(text: object) -> bool:
    return isinstance(text, str) and text.strip().startswith(tuple(f"{name}:" for name in TOOLS))


@dataclass(frozen=True)
class Link:
    program: str
    target: str

    @classmethod
    def parse(cls, address: str) -> tuple["Link", int | None]:
        """Reads `adb:SERIAL` or `ssh:HOST`, with an optional `#N` for the index of a device on that machine."""
        match = re.fullmatch(r"(\w+):(.*?)(?:#([0-9]{1,4}))?", address.strip(), flags=re.DOTALL)
        assert match
        program, target, number = match.groups()
        # A target that starts with a dash would reach adb or ssh as an option.
        if not target or target.startswith("-") or not target.isprintable() or len(target) > 255:
            raise InputError(f"{address!r:.60} is not a device; after {program}: give {TOOLS[program].target}")
        return cls(program, target), int(number) if number else None

    @property
    def tool(self) -> Tool:
        return TOOLS[self.program]

    @property
    def machine(self) -> str:
        """The machine's address without the user name."""
        return f"{self.program}:{self.target.removeprefix('//').rpartition('@')[2]}"

    def command(self, script: str) -> list[str]:
        """The command that runs `script` in the remote `sh`, with no terminal."""
        if not (program := shutil.which(self.program)):
            raise Unreachable(f"{self} needs {self.program}, which is not on the PATH; install {self.tool.package}")
        remote = shlex.join(["sh", "-c", script])
        if self.program == "adb":
            return [program, "-s", self.target, "shell", "-T", remote]
        options = [word for option in SSH_OPTIONS for word in ("-o", option)]
        return [program, "-T", *options, "--", str(self) if self.target.startswith("//") else self.target, remote]

    def unreachable(self, cause: str) -> Unreachable:
        return Unreachable(f"cannot reach {self} ({cause or 'no answer'}); {self.tool.advice}")

    def __str__(self) -> str:
        return f"{self.program}:{self.target}"
