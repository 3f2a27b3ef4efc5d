"""Turns samples, which may come in any order, into rows on a regular grid of event time."""
