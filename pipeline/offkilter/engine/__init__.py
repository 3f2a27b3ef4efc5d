"""Readings in, scores and incidents out. No Kafka, no clock, no I/O.

An asset's results depend on its own readings alone: not on batch boundaries or other assets.
"""
