"""Reproductions of the five papers. Each module's `run(data)` prints a Markdown table."""
