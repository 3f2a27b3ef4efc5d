"""The Faust worker: readings from Kafka through the engine, events and state back to Kafka."""
