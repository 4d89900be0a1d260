"""Internal: the durable steps that join network, store and analysis."""
