"""docs/settings.md's tables come from the schema. Run this file to write them again."""

import json
from pathlib import Path
from typing import get_origin

from pydantic import BaseModel

from cadnode.settings.loading import table_in
from cadnode.settings.schema import ClientTLS, ServerTLS, Settings

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
MARK = "<!-- The tables below are generated: python tests/settings/test_reference.py -->\n"
SHARED = {ServerTLS: "A listener's `tls` table", ClientTLS: "A peer's `tls` table"}


def default_of(field):
    if field.is_required():
        return "required"
    if field.default in (None, (), {}, "") or isinstance(field.default, BaseModel):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


def section(title, model, about=None):
    rows = [f"| `{name}` | {default_of(f)} | {f.description} |" for name, f in model.model_fields.items()]
    head = [
        f"\n## {title}\n",
        *([f"{about}\n"] if about else []),
        "| Key | Default | Meaning |",
        "| --- | --- | --- |",
    ]
    return "\n".join([*head, *rows, ""])


def sections(model=Settings, prefix=""):
    for name, field in model.model_fields.items():
        inner = table_in(field.annotation)
        if inner and inner not in SHARED:
            title = {tuple: "[[{}]]", dict: "[{}.NAME]"}.get(get_origin(field.annotation), "[{}]")
            yield section(f"`{title.format(prefix + name)}`", inner, field.description)
            yield from sections(inner, f"{prefix}{name}.")


def page():
    shared = (section(title, model) for model, title in SHARED.items())
    return PAGE.read_text().partition(MARK)[0] + MARK + "".join([*sections(), *shared])


def test_the_page_documents_every_setting():
    assert "| None |" not in page()
    assert PAGE.read_text() == page()


if __name__ == "__main__":
    PAGE.write_text(page())
