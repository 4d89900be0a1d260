"""Builders, servers and validators that tests share."""
