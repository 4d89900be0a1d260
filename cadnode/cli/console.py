"""The commands for console."""

import typer


def register(app: typer.Typer) -> None:
    """Add them to `cadnode`."""
