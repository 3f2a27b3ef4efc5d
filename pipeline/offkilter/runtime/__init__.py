"""What a worker does with its partitions, apart from Faust and from the network.

Everything here is synchronous, and can be tested with no broker. `processor.py` scores a round of
fetches, `task.py` holds one partition's work, and `commit.py` makes that work durable.
"""
