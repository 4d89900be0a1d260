"""The commands for operations."""

import typer


def register(app: typer.Typer) -> None:
    """Add them to `cadnode`."""
