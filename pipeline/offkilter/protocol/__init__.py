"""What workers, operators and consumers exchange through Kafka.

These types need neither the engine nor the worker, so commands that only read them start quickly.
"""
