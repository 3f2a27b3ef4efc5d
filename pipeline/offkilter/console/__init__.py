"""A read-only web page of the fleet and its incidents, fed from Kafka."""
