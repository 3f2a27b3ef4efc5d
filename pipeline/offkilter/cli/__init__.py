"""The `offkilter` command. Commands import what is slow to load only when they run."""
