"""Runs a command that serves the console."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from tests.support.command import command_line
from tests.support.waiting import wait_until


@contextmanager
def running(*arguments):
    """Yields the process, which leads a group of its own, and the address that it has named."""
    command = command_line(*arguments)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in process.stderr)
            yield process, next(filter(None, found))[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_page(address, *texts):
    def shown():
        page = urlopen(address).read().decode()
        return all(text in page for text in texts) and page

    return wait_until(shown, f"the console to show {texts}")
