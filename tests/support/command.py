"""Runs the `offkilter` command as a user would."""

import os
import subprocess
import sys


def command_line(*arguments):
    return [sys.executable, "-m", "offkilter", *map(str, arguments)]


def offkilter(*arguments, status=0, env=None, timeout=300):
    """Run to the end, check the exit status, and return the finished process."""
    done = subprocess.run(
        command_line(*arguments),
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
