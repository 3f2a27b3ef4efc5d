"""How fast Offkilter is, beside its peers and its targets."""
