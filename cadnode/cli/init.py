"""`cadnode init`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from cadnode.cli.common import DEFAULT_CONFIG
from cadnode.sdk import InputError


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a commented cadnode.toml."""
    path = folder / DEFAULT_CONFIG
    if path.exists():
        raise InputError(f"{path} exists. Edit it, or name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files("cadnode.settings").joinpath("template.toml").read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    option = f"--config {shlex.quote(str(path))}"
    typer.echo(
        f"Wrote {path}. Enter your PACS there, then:\n  cadnode doctor {option}\n  cadnode serve {option}"
    )
