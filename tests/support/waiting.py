import time


def wait_until(condition, what, timeout=120):
    """Poll until `condition()` is true, and return it."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(1.5 * pause, 0.25)
    return result
