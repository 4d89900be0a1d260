"""`cadnode audit`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from cadnode.cli.common import AsJson, Config, Reason, operator, print_json, printable, site_from
from cadnode.sdk import InputError

app = typer.Typer(help="Check and export the audit log.")


@app.command()
def verify(config: Config = None, as_json: AsJson = False) -> None:
    """Check that no entry was edited, removed or added. Exits with 1 if one was."""
    from cadnode.store import verification

    with site_from(config) as site:
        verdict = verification.verify(site)
    if as_json:
        print_json({"ok": not verdict.problems} | asdict(verdict))
    elif verdict.problems:
        typer.echo("\n".join(["The audit log does NOT verify:", *map(printable, verdict.problems)]))
    else:
        typer.echo(f"The audit log verifies: {verdict.entries:,} entries.")
    raise typer.Exit(1 if verdict.problems else 0)


@app.command()
def export(
    config: Config = None,
    file_format: Annotated[
        Literal["csv", "jsonl"],
        typer.Option("--format", case_sensitive=False, help="jsonl is exact; csv is safe in a spreadsheet."),
    ] = "csv",
    out: Annotated[Path | None, typer.Option(help="A file to write; standard output by default.")] = None,
    study: Annotated[str | None, typer.Option(metavar="UID", help="Only this study's entries.")] = None,
    reason: Reason = None,
) -> None:
    """Write the log out. The export is itself audited."""
    from cadnode.store.audit_export import export_log

    with site_from(config) as site:
        lines = export_log(site, file_format, operator(), study_uid=study and study.strip(), reason=reason)
        if out is None:
            return sys.stdout.writelines(lines)
        try:
            with out.open("w", encoding="utf-8", newline="") as file:
                return file.writelines(lines)
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}.") from None
