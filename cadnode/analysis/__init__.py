"""Internal: plugin discovery, routing and worker processes."""
