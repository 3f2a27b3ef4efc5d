"""Messages, files and frames, turned into columns."""
