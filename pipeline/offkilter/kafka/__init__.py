"""Plain Kafka clients, on confluent-kafka."""
