"""Prepares rows for the detector, runs it, and turns its output into scores."""
