"""Each asset's own copy of the weights that a detector such as M2N2 adapts."""

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.score.sessions import Graph


def update_weights(
    weights: Array, learn: Graph, trained: ModelArtifact, slots: Array, windows: Array, rows: Array
) -> int:
    """Take a gradient step on the `rows` of each window that the gate permits.

    Returns how many steps were refused because they were not finite.
    """
    current = weights[slots]
    proposed = learn({"rows": windows, "normal": rows, "weights": current})["new_weights"]
    weights[slots], refused = bound_weights(
        proposed, current, trained.stats.weights, trained.adaptation.weight_bound
    )
    return refused


def bound_weights(
    proposed: Array, current: Array, trained: Array, bound: float
) -> tuple[Array, int]:
    """Keep adapted weights within `bound` of the trained ones; refuse and count any not finite."""
    offset = proposed - trained
    with np.errstate(all="ignore"):
        distance = np.sqrt(np.einsum("aw,aw->a", offset, offset))
        outside = distance > bound
        proposed[outside] = trained + offset[outside] * (bound / distance[outside, None])
    broken = ~np.isfinite(distance)
    proposed[broken] = current[broken]
    return proposed, int(broken.sum())
