"""Files and frames, turned into the columns that every other package works on."""
