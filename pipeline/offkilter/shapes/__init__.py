"""Records of any common shape, turned into samples by configuration alone."""
