"""The console's commands: users and tokens, the trial, and the site's own models."""

import typer

from cadnode.cli import models, trial, users


def register(app: typer.Typer) -> None:
    """Add them to `cadnode`."""
    groups = {"users": users.app, "tokens": users.tokens, "trial": trial.app, "models": models.app}
    for name, group in groups.items():
        app.add_typer(group, name=name, no_args_is_help=True, rich_help_panel="The trial")
