"""`offkilter demo`."""

import signal
import sys
from contextlib import ExitStack, closing, suppress
from typing import Annotated

from typer import Option

from offkilter.cli.console import Port, wait_for_interrupt
from offkilter.cli.output import event_line

_SECONDS, _WATCHED_SECONDS = 10, 60  # for the fleet's three days


def demo(
    console: Annotated[
        bool, Option("--console", help="Show it in the console, more slowly, until Ctrl-C.")
    ] = False,
    port: Port = 8050,
) -> None:
    """Stream a simulated pump fleet through a real worker, on an embedded broker."""
    from offkilter.console.server import open_console
    from offkilter.demo.fleet import STORY
    from offkilter.demo.stream import stream_fleet
    from offkilter.kafka.embedded import embedded_cluster
    from offkilter.runtime.settings import WorkerSettings

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the worker is stopped too
    print(f"{STORY}\n\nStarting the broker and the worker...", file=sys.stderr)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        cluster = stack.enter_context(embedded_cluster(WorkerSettings().topics))
        if console:
            address = stack.enter_context(open_console(cluster, WorkerSettings(), port=port))
            print(f"The console is at {address}", file=sys.stderr)
        with closing(stream_fleet(cluster, _WATCHED_SECONDS if console else _SECONDS)) as events:
            for event in events:
                print(event_line(event), flush=True)
        print("Done. For your own data, see `offkilter train --help`.", file=sys.stderr)
        if console:
            print("The console stays open until Ctrl-C.", file=sys.stderr)
            wait_for_interrupt()
