"""Settings from a TOML file and the environment, with errors that name the key and the remedy."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cadnode.settings.schema import Settings

PREFIX = "CADNODE_"


class SettingsError(Exception):
    """A setting is wrong. A command prints the message and exits with 2."""


def load_settings(path: Path | None, environment: Mapping[str, str] = os.environ) -> Settings:
    """The environment overrides the file. Relative paths start at the file's folder."""
    raw = _tidy(_read(path), Settings, ()) if path else {}
    for name, value in sorted(environment.items()):
        if name.startswith(PREFIX) and "__" in name:
            _override(raw, name, value)
    folder = path.absolute().parent if path else Path.cwd()
    try:
        return Settings.model_validate(_tidy(raw, Settings, ()), context={"folder": folder})
    except ValidationError as error:
        raise SettingsError("\n".join(map(_explain, error.errors()))) from None


def table_in(annotation: Any) -> type[BaseModel] | None:
    """The table that a field holds, alone, optionally, in a list or by name."""
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(table_in, get_args(annotation))), None)


def _text(path: Path, what: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SettingsError(f"Cannot read {what} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _read(path: Path) -> dict[str, Any]:
    text = _text(path, "the settings file")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"line (\d+)", str(error))
        line = text.rstrip().split("\n")[int(place[1]) - 1 if place else -1 :][:1]
        raise SettingsError(f"{path}: {error}. {_syntax_remedy(''.join(line))}") from None


def _syntax_remedy(line: str) -> str:
    key, equals, value = (part.strip() for part in line.partition("="))
    if re.search("[“”‘’„]", line):
        return 'Replace the curly quotes with straight ones (").'
    if "\xa0" in line:
        return "Replace the non-breaking space with an ordinary one."
    if key.startswith("["):
        return f"Check the heading {key}: each [table] stands once, and lists use [[double]] brackets."
    if not equals:
        return "Write key = value, or start a comment with #."
    if "\\" in value:
        return f"Put the value of {key} in 'single quotes', or use / in paths."
    if re.match(r"\d+,\d", value):
        return f"Write {key} with a decimal point and no thousands separator."
    return f'Give {key} once: text in "quotes", a number with no unit, true or false, or a [list].'


def _tidy(raw: Any, model: type[BaseModel], place: tuple[str, ...]) -> Any:
    """Keys in any case, with hyphens or spaces; a lone [table] where [[tables]] are expected."""
    if not isinstance(raw, dict):
        return raw
    tidy: dict[str, Any] = {}
    for spelled, value in raw.items():
        key = re.sub(r"[\s-]+", "_", spelled.strip().lower())
        if key in tidy:
            raise SettingsError(f"{'.'.join((*place, key))} stands twice, in different spellings. Keep one.")
        annotation = model.model_fields[key].annotation if key in model.model_fields else None
        inner, here = table_in(annotation), (*place, key)
        if inner and get_origin(annotation) is tuple and isinstance(value, dict | list):
            value = [_tidy(item, inner, here) for item in _items(value)]
        elif inner and get_origin(annotation) is dict and isinstance(value, dict):
            value = {name.lower(): _tidy(item, inner, (*here, name)) for name, item in value.items()}
        elif inner:
            value = _tidy(value, inner, here)
        tidy[key] = value
    return tidy


def _items(value: dict[str, Any] | list[Any]) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value[key] for key in sorted(value, key=int)] if all(map(str.isdecimal, value)) else [value]


def _override(raw: dict[str, Any], name: str, value: str) -> None:
    """CADNODE_NODE__PORT sets node.port, CADNODE_SOURCES__0__AE_TITLE a list's item; _FILE names a file."""
    if name.endswith("_FILE"):
        name, value = name.removesuffix("_FILE"), _text(Path(value), f"{name}'s file").strip()
    *tables, key = name.removeprefix(PREFIX).lower().split("__")
    for table in tables:
        inner = raw.setdefault(table, {})
        if isinstance(inner, list):
            inner = raw[table] = {str(index): item for index, item in enumerate(inner)}
        if not isinstance(inner, dict):
            raise SettingsError(f"{name}: {table} is a single setting, with nothing inside it.")
        raw = inner
    raw[key] = value


def _keys(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        yield (name,)
        if inner := table_in(field.annotation):
            yield from ((name, *rest) for rest in _keys(inner))


def _explain(problem: ErrorDetails) -> str:
    model: type[BaseModel] = Settings
    about, secret = "", False
    for part in problem["loc"][: -1 if problem["type"] == "extra_forbidden" else None]:
        if isinstance(part, str) and (field := model.model_fields.get(part)):
            about, secret = field.description or "", "SecretStr" in str(field.annotation)
            model = table_in(field.annotation) or model
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    key = "".join(parts).removeprefix(".")
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting. {_instead(str(problem['loc'][-1]), model)}"
    if problem["type"] == "missing":
        return f"{key} is missing. Add it. {about}".strip()
    message = (problem["msg"][0].lower() + problem["msg"][1:]).removeprefix("value error, ")
    if problem["type"] in ("model_type", "tuple_type"):
        message = "it should be a table under its own [heading], or a list of them under [[headings]]"
    if not secret and not isinstance(problem["input"], dict | list):
        key += f" = {problem['input']!r}"
    return f"{key}: {message}. {about}".strip() if key else f"{message}."


def _instead(name: str, model: type[BaseModel]) -> str:
    if close := difflib.get_close_matches(name, model.model_fields, n=1, cutoff=0.7):
        return f"Did you mean {close[0]}?"
    if homes := [".".join(key[:-1]) for key in _keys(Settings) if key[-1] == name and key[:-1]]:
        return f"It belongs under {' or '.join(homes[:3])}."
    return f"Use one of: {', '.join(model.model_fields)}." if model.model_fields else "Remove it."
