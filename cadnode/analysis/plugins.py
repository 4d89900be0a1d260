"""The installed plugins, found by their entry points in the group `cadnode`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy
from pydantic import ValidationError

from cadnode.sdk import InputError, PluginInfo, PluginSettings
from cadnode.sdk._contract import PluginError, register


@dataclass(frozen=True, eq=False)
class Plugin:
    name: str
    info: PluginInfo
    hook: pluggy.HookRelay
    """Its hooks, to be called with every argument by keyword. One that it lacks returns None."""
    module: str

    def implements(self, hook: str) -> bool:
        return bool(getattr(self.hook, hook).get_hookimpls())

    def settings(self, raw: Mapping[str, Any]) -> PluginSettings:
        """Its settings with their defaults. Raises InputError, naming each wrong key."""
        try:
            return self.info.settings.model_validate(dict(raw))
        except ValidationError as error:
            known = ", ".join(self.info.settings.model_fields) or "none"
            faults = [
                ".".join(map(str, ("plugins", self.name, "settings", *fault["loc"])))
                + ": "
                + (
                    f"no such setting (it has: {known})"
                    if fault["type"] == "extra_forbidden"
                    else fault["msg"]
                )
                for fault in error.errors()
            ]
            raise InputError("\n".join(faults)) from error


def discover() -> dict[str, Plugin]:
    """The plugins that load, by name."""
    return {name: found for name in sorted(_entry_points()) if isinstance(found := _load(name), Plugin)}


def broken() -> dict[str, str]:
    """Why each of the others does not."""
    return {name: found for name in sorted(_entry_points()) if isinstance(found := _load(name), str)}


def find(name: str) -> Plugin:
    """One plugin, without importing the others. Raises InputError."""
    if name not in _entry_points():
        raise InputError(f"No plugin is named {name!r}. Installed: {', '.join(discover()) or 'none'}.")
    if isinstance(found := _load(name), str):
        raise InputError(f"The plugin {name} does not load: {found}")
    return found


def forget() -> None:
    """Look again at the next call, after the import path has changed."""
    _entry_points.cache_clear()
    _load.cache_clear()


@cache
def _entry_points() -> dict[str, list[EntryPoint]]:
    found: dict[str, dict[str, EntryPoint]] = {}
    for entry in entry_points(group="cadnode"):
        found.setdefault(entry.name, {})[entry.value] = entry
    return {name: list(entries.values()) for name, entries in found.items()}


@cache
def _load(name: str) -> Plugin | str:
    entry, *rivals = _entry_points()[name]
    if rivals:
        return f"both {entry.value} and {rivals[0].value} claim this name; uninstall one"
    try:
        info, hook = register(entry.load())
    except PluginError as error:
        return str(error)
    except (Exception, SystemExit) as error:  # noqa: BLE001  # broken() reports it
        return f"{type(error).__name__}: {error}"
    if info.name != name:
        return f"it calls itself {info.name}, but its entry point is {name}"
    return Plugin(name, info, hook, entry.module)
