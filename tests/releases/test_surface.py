"""surface.txt lists what programs may rely on. Run this file to add to it; nothing ever leaves it."""

import inspect
import tempfile
from pathlib import Path

import typer
from pydantic import BaseModel

from cadnode import sdk
from cadnode.cli.main import build_app
from cadnode.console.app import create_app
from cadnode.console.services import Services
from cadnode.sdk import _hookspecs
from cadnode.settings.loading import table_in
from cadnode.settings.schema import Settings
from cadnode.store.site import open_site
from cadnode_cosmesis import estimators, phantoms
from cadnode_microcalc import estimators as classifiers

LIST = Path(__file__).with_name("surface.txt")


def commands(command, path):
    names = [name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)]
    yield from (f"{path} {name}" for name in names if name.startswith("-"))
    yield " ".join([path, *(name.upper() for name in names if not name.startswith("-"))])
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def settings(model, path):
    for name, field in model.model_fields.items():
        inner = table_in(field.annotation)
        yield from settings(inner, f"{path}{name}.") if inner else [path + name]


def routes(folder):
    with open_site(Settings.model_validate({}, context={"folder": folder})) as site:
        described = create_app(Services(site, None, None)).openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            asked = [f"?{each['name']}" for each in route.get("parameters", ()) if each["in"] == "query"]
            yield from (f"{method.upper()} {path}{query}" for query in ("", *asked))


def names(thing, path):
    """An argument that may be given by position is listed with its position."""
    yield path
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        yield from (f"{path}.{field}" for field in thing.model_fields)
    elif inspect.isfunction(thing) or (inspect.isclass(thing) and inspect.isfunction(thing.__init__)):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            yield f"{path}({'*' if parameter.kind == parameter.KEYWORD_ONLY else place}: {parameter.name})"
    if inspect.isclass(thing):
        yield from (f"{path}.{name}" for name in vars(thing) if not name.startswith(("_", "model_", "set_")))


def surface(folder):
    found = {*commands(typer.main.get_command(build_app()), "cadnode"), *routes(folder)}
    found.update(settings(Settings, "setting "))
    for module in (sdk, estimators, classifiers):
        for name in module.__all__:
            found.update(names(getattr(module, name), f"{module.__name__}.{name}"))
    for name, hook in vars(_hookspecs).items():
        found.update(names(hook, f"hook {name}") if name.startswith("cadnode_") else ())
    return found | set(names(phantoms.render_phantom, "cadnode_cosmesis.phantoms.render_phantom"))


def test_the_surface_is_the_listed_one(tmp_path):
    listed, present = set(LIST.read_text().splitlines()), surface(tmp_path)
    assert sorted(listed - present) == [], "released names must keep working"
    assert sorted(present - listed) == [], "list these, or make them private"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = surface(Path(scratch)) | set(LIST.read_text().splitlines())
    LIST.write_text("".join(f"{line}\n" for line in sorted(lines)))
