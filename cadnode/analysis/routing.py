"""Which plugins get an image. It reads the header only, and runs no plugin's code."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from pydicom import Dataset

from cadnode.analysis.plugins import Plugin
from cadnode.imaging.attributes import items, text
from cadnode.imaging.image import Image
from cadnode.settings.schema import Route, Settings


def route(image: Image, sender: str | None, settings: Settings, plugins: Mapping[str, Plugin]) -> list[str]:
    """The enabled plugins that accept the image and, if they have rules, have one that it matches."""
    chosen = []
    for name, plugin in plugins.items():
        rules = [rule for rule in settings.routes if rule.plugin == name]
        if (
            settings.plugin(name).enabled
            and any(kind.matches(image) for kind in plugin.info.accepts)
            and (not rules or any(_follows(rule, image.header, sender) for rule in rules))
        ):
            chosen.append(name)
    return chosen


def _follows(rule: Route, header: Dataset, sender: str | None) -> bool:
    if rule.sources and sender not in rule.sources:
        return False
    return all(
        any(_fits(value, pattern) for value in _candidates(header, keyword))
        for keyword, pattern in rule.match.items()
    )


def _candidates(header: Dataset, keyword: str) -> list[str]:
    """The whole value and each of its parts; of a code sequence, each code and meaning."""
    if codes := items(header, keyword):
        return [text(code, part) for code in codes for part in ("CodeValue", "CodeMeaning")]
    meta = getattr(header, "file_meta", None)
    whole = text(meta if meta and keyword in meta else header, keyword)
    return [whole, *whole.split("\\")]


def _fits(value: str, pattern: str) -> bool:
    return fnmatchcase(value.casefold(), pattern.casefold().replace("[", "[[]"))
