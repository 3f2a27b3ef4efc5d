"""A simulated pump fleet, and a model that was trained on its history."""
