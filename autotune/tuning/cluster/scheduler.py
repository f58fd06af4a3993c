"""Where a cluster's scheduler is, and how to talk to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.common.errors import DeviceError, InputError, extra

CONNECT_SECONDS = 10
ADDRESS = re.compile(r"(?:(?P<protocol>tcp|tls)://)?(?P<host>[\w.-]+|\[[\da-fA-F:.]+\]):(?P<port>[0-9]{1,5})/?")


@dataclass(frozen=True)
class Scheduler:
    address: str
    #: Each of these that is not given comes from Dask's own configuration.
    tls_ca_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None

    def __post_init__(self) -> None:
        match = ADDRESS.fullmatch(self.address) if isinstance(self.address, str) else None
        if not match or not 0 < int(match["port"]) < 2**16:
            raise InputError(f"a scheduler's address is tcp://HOST:PORT or tls://HOST:PORT, not {self.address!r:.60}")
        for file in filter(None, (self.tls_ca_file, self.tls_cert, self.tls_key)):
            if not file.is_file():
                raise InputError(f"{file} is not a file; check the TLS options")

    @property
    def on_loopback(self) -> bool:
        return bool(re.search(r"(^|//)(localhost|127(\.\d+){3}|\[::1\]):", self.address))

    def security(self, role: str) -> Any:
        """Dask's settings for a `client` or a `worker`."""
        with extra("cluster"):
            from distributed import Security

        given = {"tls_ca_file": self.tls_ca_file, f"tls_{role}_cert": self.tls_cert, f"tls_{role}_key": self.tls_key}
        try:
            security = Security(**{key: str(file) for key, file in given.items() if file})
            context = security.get_connection_args(role)["ssl_context"]
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the TLS settings ({error}); check the files, which must be PEM") from None
        encrypted = self.address.startswith("tls://")
        if encrypted and not context:
            raise InputError(f"{self.address} needs --tls-ca-file and --tls-cert, or the same in Dask's configuration")
        if security.require_encryption and not encrypted:
            raise InputError(f"the TLS settings rule out {self.address}; give an address that begins with tls://")
        return security

    @contextmanager
    def connecting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            cause: BaseException = error
            while cause.__cause__ and str(cause.__cause__):
                cause = cause.__cause__
            raise DeviceError(
                f"cannot join the cluster at {self.address} ({cause}); check the addresses and any TLS settings"
            ) from None
