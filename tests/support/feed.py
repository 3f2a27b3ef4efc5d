"""A fleet that keeps reporting while faults strike, and what an undisturbed run makes of it."""

import threading
from contextlib import AbstractContextManager

import numpy as np

from offkilter.data.columns import Readings
from offkilter.formats.readings import encode_readings
from offkilter.kafka.delivery import Record, produce_all
from offkilter.model.backtest import run_backtest
from tests.support.plant import START_MS, assert_same_events, pump
from tests.support.state import rows_learned

SENSORS = ["temp", "flow", "power", "vibration"]
PUMPS = [f"pump-{number}" for number in range(12)]

_CYCLE = 3000  # rows, after which the values repeat
_FAULT_EVERY, _FAULT_ROWS = 200, 60
_ROWS_AT_ONCE, _PAUSE = 10, 0.05


def _cycle():
    """[rows, pumps, sensors]. Three pumps stay healthy, so that only checkpoints store them."""
    values = np.stack([pump(_CYCLE, n).select(SENSORS).to_numpy() for n in range(len(PUMPS))], 1)
    for number in range(3, len(PUMPS)):
        rows = np.arange(100 + 23 * number, _CYCLE)
        faulty = rows[(rows - rows[0]) % _FAULT_EVERY < _FAULT_ROWS]
        values[faulty, number, SENSORS.index("flow")] -= 12
    return values


_VALUES = _cycle()


def fleet_rows(start, end):
    """Those rows of every pump. From row 200 or so, some pump is always in a fault."""
    rows = np.arange(start, end)
    asset = np.tile(np.arange(len(PUMPS)), len(rows))
    time = np.repeat((START_MS + 1000 * rows) * 1000, len(PUMPS))
    return Readings(SENSORS, PUMPS, asset, time, _VALUES[rows % _CYCLE].reshape(-1, len(SENSORS)))


class Feed(AbstractContextManager):
    def __init__(self, site, trained):
        self._site, self._trained = site, trained
        self._producer = site.cluster.producer()
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run)
        self.rows = 0  # of each pump, so far

    def __enter__(self):
        self._send(500)
        assert self._producer.flush(120) == 0
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def finish(self):
        """Stop feeding, let the workers score the rest, and have them store all state and leave."""
        self.__exit__()
        assert self._producer.flush(120) == 0
        assert sum(self._site.ends(self._site.settings.input)) == self.rows * len(PUMPS)
        self._site.wait_until_scored()
        running = [worker for worker in self._site.workers if worker.poll() is None]
        for worker in running:
            worker.terminate()
        assert [worker.wait(60) for worker in running] == [0] * len(running)

    def undisturbed_events(self):
        return run_backtest(self._trained, fleet_rows(0, self.rows)).events

    def rows_learned(self):
        return rows_learned(self._site.stored(), PUMPS)

    def assert_as_if_undisturbed(self):
        """Each event once and in its asset's order, and each reading learned once."""
        self.finish()
        wanted = self.undisturbed_events()
        assert len(wanted) > len(PUMPS)
        assert_same_events(self._site.events(), wanted)
        np.testing.assert_array_equal(self.rows_learned(), self.rows)

    def _run(self):
        while not self._stopped.wait(_PAUSE):
            self._send(_ROWS_AT_ONCE)

    def _send(self, rows):
        pairs = encode_readings(fleet_rows(self.rows, self.rows + rows))
        produce_all(self._producer, (Record(self._site.settings.input, *pair) for pair in pairs))
        self._producer.poll(0)
        self.rows += rows
