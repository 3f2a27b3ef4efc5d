"""The life cycle of incidents, with one module for the triggers of each kind."""
