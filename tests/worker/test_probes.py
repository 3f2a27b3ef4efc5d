"""What a worker shows of itself: its probes, its metrics and its JSON log."""

import asyncio
import json
import subprocess
import sys

import aiohttp
import pytest

from offkilter.errors import InputError
from offkilter.runtime import metrics
from offkilter.worker.probes import serve_probes
from tests.support.broker import free_port


@pytest.mark.parametrize(("ready", "alive"), [(True, True), (False, True), (True, False)])
def test_it_serves_two_probes_and_the_metrics_and_nothing_else(ready, alive, caplog):
    async def ask():
        async with serve_probes("127.0.0.1", 0, lambda: ready, lambda: alive):
            address = caplog.messages[-1].removeprefix("probes at ")
            async with aiohttp.ClientSession(address) as session:
                paths = "/readyz", "/healthz", "/", "/table/", "/metrics"
                answers = [await session.get(path) for path in paths]
                return [answer.status for answer in answers], await answers[-1].text()

    metrics.READINGS.inc()
    statuses, page = asyncio.run(ask())
    assert statuses == [200 if ready else 503, 200 if alive else 503, 404, 404, 200]
    assert "\noffkilter_readings_total " in page


def test_a_port_in_use_is_refused_with_the_mend():
    async def twice(*arguments):
        async with serve_probes(*arguments), serve_probes(*arguments):
            pass

    with pytest.raises(InputError, match="choose another --http-host or --http-port"):
        asyncio.run(twice("127.0.0.1", free_port(), bool, bool))


def test_every_line_of_the_json_log_is_one_object():
    script = r"""
import logging, warnings
from offkilter.worker.logs import use_json_logs
use_json_logs()
logging.getLogger("offkilter").warning("asset %s", 'a"\nb')
warnings.warn("careful")
secret = "hunter" + "2"
raise RuntimeError("broken")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    said, warned, crashed = map(json.loads, done.stderr.splitlines())
    assert said.pop("time").endswith("Z")
    assert said == {"level": "warning", "logger": "offkilter", "message": 'asset a"\nb'}
    assert "careful" in warned["message"]
    assert crashed["exception"].endswith("RuntimeError: broken")
    assert "hunter2" not in done.stderr
    assert done.returncode == 1
