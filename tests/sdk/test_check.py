import itertools
from types import SimpleNamespace

import pytest

from cadnode import sdk
from cadnode.analysis.plugins import find
from cadnode.sdk import check_plugin
from support.images import mammogram, save
from support.plugins import installed

CODE = sdk.Code(value="1", scheme="99TEST", meaning="Test")
SCALE = sdk.Scale(name="look", code=CODE, grades={0: "good", 1: "bad"})
COUNTER = itertools.count()


def describe(**changes):
    facts = {
        "name": "test",
        "version": "1",
        "title": "Test",
        "accepts": (sdk.ImageKind(),),
        "scales": (SCALE,),
    }
    return lambda: sdk.PluginInfo(**facts | changes)


def finds(**findings):
    def analyze(image):
        image.gray()
        return sdk.Findings(**findings)

    return analyze


def cluster(x=5, **changes):
    facts = {"center": (x, 5), "outline": ((0, 0), (96, 0), (96, 128)), "certainty": 50, "operating_point": 0}
    return sdk.Cluster(**facts | changes)


def score(**changes):
    return sdk.Score(
        **{"scale": "look", "grade": 0, "probabilities": (0.7, 0.3), "calibrated": False} | changes
    )


def plugin(**hooks):
    hooks = {"describe": describe(), "analyze": finds(clusters=[cluster()], scores=[score()])} | hooks
    return SimpleNamespace(**{f"cadnode_{name}": sdk.hookimpl(hook) for name, hook in hooks.items() if hook})


class Demanding(sdk.PluginSettings):
    threshold: float


def leak(cases, folder):
    (folder / "cases.csv").write_text(cases[0].image.header.PatientID)


@pytest.fixture
def images(tmp_path):
    return [save(mammogram(), tmp_path / "image")]


def test_sound_plugins_pass(images):
    check_plugin(plugin(), images)
    check_plugin(plugin(demo=lambda folder: sdk.Demo([save(mammogram(), folder / "image")])))
    with installed():
        check_plugin(__import__(find("probe").module), images, {"radius": 3})


FAULTS = {
    "no cadnode_analyze": {"analyze": None},
    "unknown hook 'cadnode_analyse'": {"analyse": finds()},
    "picture": {"analyze": lambda picture: None},
    "not PluginInfo": {"describe": lambda: "test"},
    "default for each setting": {"describe": describe(settings=Demanding)},
    "is no folder": {"describe": describe(model_dir="/no/such/model")},
    "Typer": {"commands": lambda: [print]},
    "no image matches": {"describe": describe(accepts=(sdk.ImageKind(color=True),))},
    "skips every image: Too small": {"select": lambda study: {study.images[0].sop_instance_uid: "Too small"}},
    "must return a reason": {"select": lambda study: list(study.images)},
    "not in the study": {"select": lambda: {"1.2": "Why"}},
    "NoneType, not Findings": {"analyze": lambda: None},
    "ZeroDivisionError": {"analyze": lambda: 1 / 0},
    "off the image": {"analyze": finds(clusters=[cluster(96.5)])},
    r"\[3, -1\] lies off": {"analyze": finds(regions=[sdk.Region(name="a", code=CODE, points=[(3, -1)])])},
    "region a stands twice": {
        "analyze": finds(regions=[sdk.Region(name="a", code=CODE, points=[(3, 1)])] * 2)
    },
    "operating point 1 is above": {"analyze": finds(clusters=[cluster(operating_point=1)])},
    "findings are invalid": {
        "analyze": finds(clusters=[cluster().model_copy(update={"certainty": float("nan")})])
    },
    "scale feel is not": {"analyze": finds(scores=[score(scale="feel")])},
    "2 is no grade": {"analyze": finds(scores=[score(grade=2)])},
    "each of its 2 grades": {"analyze": finds(scores=[score(probabilities=(1,))])},
    "add up to 1": {"analyze": finds(scores=[score(probabilities=(0.7, 0.7))])},
    "a header changed": {"analyze": lambda image: setattr(image.header, "StudyID", "9") or sdk.Findings()},
    "same findings twice": {"analyze": lambda: sdk.Findings(result={"n": next(COUNTER)})},
    "they moved": {"rescore": lambda: sdk.Findings()},
    "pixels cannot be read": {"analyze": lambda: sdk.Findings()},
    "cases.csv holds a name": {"export_training": leak},
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_named(images, message):
    with pytest.raises(AssertionError, match=message):
        check_plugin(plugin(**FAULTS[message]), images)


def test_it_needs_images_or_a_demo():
    with pytest.raises(AssertionError, match="cadnode_demo"):
        check_plugin(plugin())
