"""The commands for exchange."""

import typer


def register(app: typer.Typer) -> None:
    """Add them to `cadnode`."""
