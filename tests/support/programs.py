"""The programs that `scripts/programs` installs, or the user's own."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests

from tests.support.waiting import wait_until

REPOSITORY = Path(__file__).parents[2]
_INSTALLED = Path.home() / ".cache/offkilter/programs/bin"


def lacking(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name):
    found = shutil.which(name, path=_INSTALLED) or shutil.which(name)
    return found or lacking(f"needs {name}: run scripts/programs")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def running(command, log, **options):
    """A process whose output goes to `log`, which is shown if the test fails."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(f"--- {log.name}\n{log.read_text()[-4000:]}")


def wait_for_answer(process, url, session=requests):
    def answers():
        assert process.poll() is None, f"{process.args[0]} ended with {process.returncode}"
        with suppress(OSError):
            return session.get(url, timeout=5).ok

    wait_until(answers, url, timeout=300)
