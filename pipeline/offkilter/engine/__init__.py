"""Readings in, scores and incidents out. The engine has no Kafka, no clock and no I/O.

An asset's results depend on its own readings alone, not on batch boundaries or on other assets.

| Package | Job |
|---|---|
| `align` | Puts samples in event-time order, and resamples them into rows |
| `score` | Imputes missing values, fills each asset's window, and scores it with the detector |
| `incidents` | Opens, updates and closes incidents |
| `adapt` | Decides what may be learned, and follows drift behind the guard |
| `state` | Declares what is remembered about each asset, and reads it back from snapshots |

`engine.py` is the interface, and `pipeline.py` runs the stages in order. The stages are Numba
functions. Their arrays have the axes [assets, rows, sensors], or the first of those.
"""
