"""The `offkilter` command, in which ONNX Runtime fails once, at its first call after SIGUSR1."""

import signal

from offkilter.cli.main import main
from offkilter.engine.score.sessions import Graph

run_graph = Graph.__call__


def fail_once(*_):
    Graph.__call__ = run_graph
    raise RuntimeError("the device fell off the bus")


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: setattr(Graph, "__call__", fail_once))
    main()
