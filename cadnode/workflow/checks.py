"""Checks of the settings against what is installed."""

from collections.abc import Iterator

from cadnode.analysis.plugins import broken, discover
from cadnode.sdk import InputError
from cadnode.settings.loading import SettingsError
from cadnode.settings.schema import Settings


def check_plugins(settings: Settings) -> None:
    """A node without a plugin that it should have would acknowledge its images and drop them."""
    if problems := list(_problems(settings)):
        raise SettingsError("\n".join(problems))


def enabled_plugins(settings: Settings) -> list[str]:
    return [name for name in discover() if settings.plugin(name).enabled]


def _problems(settings: Settings) -> Iterator[str]:
    plugins = discover()
    for name, reason in broken().items():
        if settings.plugin(name).enabled:
            yield f"The plugin {name} does not load: {reason}. Mend it or set plugins.{name}.enabled = false."
    named = {f"plugins.{name}": name for name, table in settings.plugins.items() if table.enabled}
    named |= {f"routes[{index}].plugin": rule.plugin for index, rule in enumerate(settings.routes)}
    for key, name in named.items():
        if name not in plugins and name not in broken():
            yield f"{key}: no plugin {name!r} is installed. Use one of: {', '.join(plugins)}."
    for name in enabled_plugins(settings):
        table = settings.plugin(name)
        if table.model_dir and not table.model_dir.is_dir():
            yield f"plugins.{name}.model_dir: {table.model_dir} is no folder. Name a model's folder."
        try:
            plugins[name].settings(table.settings)
        except InputError as error:
            yield str(error)
