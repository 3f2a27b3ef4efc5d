"""Learns from rows after they have been scored, without ever learning a fault as normal."""
