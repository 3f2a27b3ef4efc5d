import subprocess
import sys

PROGRAM = """
import sys
import offkilter.cli.main, offkilter.console.server
print(*sys.modules)
"""


def test_reading_a_status_loads_neither_the_worker_nor_the_engine():
    loaded = set(subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split())
    assert "offkilter.control.client" in loaded
    assert not loaded & {"offkilter.worker", "offkilter.engine", "numba", "faust", "onnxruntime"}
