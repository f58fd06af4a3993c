"""`autotune worker`."""

import logging
from typing import Annotated

from typer import Option

from autotune.cli import options
from autotune.cli.output import note
from autotune.common.errors import extra
from autotune.devices import choose_devices
from autotune.tuning.cluster import Scheduler


def worker(
    scheduler: Annotated[str, Option(metavar="ADDRESS", help="The Dask scheduler, such as tcp://10.0.0.5:8786.")],
    devices: options.DeviceNames = None,
    host: Annotated[
        str | None, Option(help="This machine's address, at which the scheduler calls back. Else 127.0.0.1.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The port for that. Else any free one.")] = 0,
    tls_ca_file: options.TlsCaFile = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Offer devices to a Dask cluster, until it ends. Whoever can reach a cluster can run any code on its members."""
    cluster = Scheduler(scheduler, tls_ca_file, tls_cert, tls_key)
    with extra("cluster"):
        from autotune.tuning.cluster.service import serve

    logging.getLogger("distributed").setLevel(logging.ERROR)  # It would log every call.
    offered = choose_devices(devices or ())
    if not host and not cluster.on_loopback:
        note("This worker listens on 127.0.0.1 alone. A scheduler on another machine needs --host to reach it.")
    names = ", ".join(device.facts.name for device in offered)
    serve(offered, cluster, host or "127.0.0.1", port, lambda at: note(f"Offering {names} to {scheduler}, from {at}"))
    note("The scheduler has gone.")
