import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cadnode
from cadnode.analysis.hashes import model_hash, software_hash
from cadnode.analysis.plugins import broken, discover, find
from cadnode.analysis.routing import route
from cadnode.sdk import InputError, open_image
from cadnode.settings.schema import Settings
from support.images import mammogram, photograph, save
from support.plugins import MODEL, SITE, install, installed

PROBE = (SITE / "cadnode_probe" / "__init__.py").read_text()


def test_a_broken_plugin_is_reported_and_the_others_load(tmp_path):
    sources = {
        "missing": ("import no_such_library", "no_such_library"),
        "exits": ("raise SystemExit(1)", "SystemExit"),
        "garbled": ("def (", "SyntaxError"),
        "empty": ("", "no cadnode_describe"),
        "misnamed": (PROBE, "calls itself probe"),
        "untitled": (PROBE.replace('"Probe"', '""'), "title"),
    }
    for name, (source, _) in sources.items():
        install(tmp_path, name, source)
    with installed(tmp_path):
        assert "probe" in discover() and not set(sources) & set(discover())
        assert [name for name, (_, cause) in sources.items() if cause not in broken()[name]] == []
        with pytest.raises(InputError, match=r"does not load.*no_such_library"):
            find("missing")


def test_two_plugins_cannot_share_a_name(tmp_path):
    with installed(install(tmp_path, "probe", PROBE)):
        assert "claim this name" in broken()["probe"]


def test_wrong_settings_name_their_keys():
    assert find("probe").settings({"radius": "3"}).radius == 3
    with pytest.raises(InputError) as raised:
        find("probe").settings({"radius": "wide", "raduis": 1})
    assert "plugins.probe.settings.radius: " in str(raised.value)
    assert "plugins.probe.settings.raduis: no such setting (it has: radius, sleep)" in str(raised.value)


@pytest.mark.parametrize(
    ("rules", "taken"),
    [
        ([], True),
        ([{"sources": "PACS"}], True),
        ([{"sources": "OTHER"}], False),
        ([{"match": {"StudyDescription": "*TRIAL [a]?"}}], True),
        ([{"match": {"StudyDescription": "trial"}}], False),
        ([{"match": {"image type": "primary", "Rows": "128"}}], True),
        ([{"match": {"ImageType": "ORIGINAL\\PRIMARY*"}}], True),
        ([{"match": {"ViewCodeSequence": "cranio*"}}], True),
        ([{"match": {"TransferSyntaxUID": "1.2.840.10008.1.2.1"}}], True),
        ([{"match": {"StationName": "?*"}}], False),
        ([{"match": {"StationName": ""}}], True),
        ([{"sources": "PACS", "match": {"Modality": "MG", "ImageLaterality": "R"}}], False),
        ([{"sources": "OTHER"}, {"match": {"ImageLaterality": "L"}}], True),
        ([{"plugin": "another", "sources": "OTHER"}], True),
    ],
)
def test_rules(tmp_path, rules, taken):
    image = open_image(save(mammogram(StudyDescription="The trial [A]1"), tmp_path / "image"))
    sources = [{"ae_title": "PACS"}, {"ae_title": "OTHER"}]
    settings = Settings(sources=sources, routes=[{"plugin": "probe"} | rule for rule in rules])
    assert route(image, "PACS", settings, {"probe": find("probe")}) == ["probe"] * taken


def test_a_rule_never_widens_what_a_plugin_accepts_and_a_disabled_one_gets_nothing(tmp_path):
    plugins = {"probe": find("probe")}
    photo, image = (open_image(save(ds, tmp_path / ds.Modality)) for ds in (photograph(), mammogram()))
    assert (
        route(photo, None, Settings(routes=[{"plugin": "probe", "match": {"Modality": "XC"}}]), plugins) == []
    )
    assert route(image, None, Settings(plugins={"probe": {"enabled": False}}), plugins) == []


def test_a_models_hash_follows_its_files_and_not_its_place_or_card(tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "model")
    (folder / "CARD.md").write_text("A card")
    (folder / ".DS_Store").write_text("Clutter")
    hashes = [model_hash(None), model_hash(folder)]
    assert hashes[-1] == model_hash(MODEL)
    (folder / "model.json").write_text('{"certainty": 91}\n')
    hashes.append(model_hash(folder))
    (folder / "part").mkdir()
    (folder / "model.json").rename(folder / "part" / "model.json")
    hashes.append(model_hash(folder))
    assert len(set(hashes)) == 4 and all(len(value) == len("sha256:") + 64 for value in hashes)


def test_the_softwares_hash_follows_the_code_and_not_its_place(tmp_path):
    site = shutil.copytree(SITE, tmp_path / "site")
    shutil.copytree(
        Path(cadnode.__file__).parent, site / "cadnode", ignore=shutil.ignore_patterns("__pycache__")
    )
    program = (
        "from cadnode.analysis import hashes, plugins\n"
        "for path in (hashes.__file__, 'cadnode_probe/__init__.py', '/dev/null'):\n"
        "    assert 'site' in hashes.__file__\n"
        "    print(hashes.software_hash(plugins.find('probe')))\n"
        "    with open(path, 'a') as file: file.write('#')\n"
    )
    here = software_hash(find("probe"))
    there = subprocess.check_output([sys.executable, "-c", program], cwd=site, text=True).split()
    assert there[0] == here and len(set(there)) == 3
