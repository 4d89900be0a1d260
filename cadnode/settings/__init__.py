"""Internal: the typed configuration, and how it is read."""
