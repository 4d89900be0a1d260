"""`cadnode audit`."""

import typer

app = typer.Typer(help="Check and export the audit log.")
