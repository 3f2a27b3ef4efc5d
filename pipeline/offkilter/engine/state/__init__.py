"""What the engine remembers about each asset."""
