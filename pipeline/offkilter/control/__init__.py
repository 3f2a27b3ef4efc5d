"""The operator's side of a group of workers: reading its state, and sending it commands."""
