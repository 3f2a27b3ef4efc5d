"""`offkilter demo`."""

import signal
import sys

from offkilter.cli.output import event_line


def demo() -> None:
    """Stream a simulated pump fleet through a real worker, on an embedded broker."""
    from offkilter.demo.fleet import STORY
    from offkilter.demo.stream import stream_fleet

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the worker is stopped too
    print(f"{STORY}\n\nStarting the broker and the worker...", file=sys.stderr)
    for event in stream_fleet():
        print(event_line(event), flush=True)
    print("Done. For your own data, see `offkilter train --help`.", file=sys.stderr)
