"""Kafka messages of every shape, the default included, turned into columns."""
