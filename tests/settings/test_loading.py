"""Settings as people write them: the same result as a clean file, or the key and the remedy."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cadnode.settings.loading import SettingsError, load_settings

CLEAN = """\
[node]
ae_title = "CADNODE"
port = 11112
data_dir = "data"
quiet_seconds = 30

[[sources]]
ae_title = "PACS"

[[destinations]]
name = "pacs"
ae_title = "PACS"
host = "127.0.0.1"
port = 4242
outputs = ["sr", "seg"]
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "cadnode.toml"

    def load(text, encoding="utf-8", **environment):
        path.write_bytes(text.encode(encoding))
        return load_settings(path, environment)

    load.folder = path.parent
    return load


def test_relative_paths_start_at_the_files_folder(load):
    assert load(CLEAN).node.data_dir == load("").node.data_dir == load.folder / "data"


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("[node]", "\ufeff[Node]"),
        ("ae_title", "AE_Title"),
        ("quiet_seconds", "quiet-seconds"),
        ("11112", '"11112"'),
        ("11112", "11112.0"),
        ('"CADNODE"', '" CADNODE "'),
        ("[[sources]]", "[sources]"),
        ('["sr", "seg"]', '["SR", " Seg"]'),
        ('["sr", "seg"]', '"sr, seg"'),
    ],
)
def test_a_file_as_people_type_it_reads_like_a_clean_one(load, clean, typed):
    assert load(CLEAN.replace(clean, typed)) == load(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        (
            "quiet_seconds",
            "quite_seconds",
            "node.quite_seconds is not a setting. Did you mean quiet_seconds?",
        ),
        ("[node]\n", "", "quiet_seconds is not a setting. It belongs under node."),
        ("[[sources]]", "[[source]]", "Did you mean sources?"),
        ("11112", "111120", "node.port = 111120: input should be less than or equal to 65535"),
        ("11112", "true", "node.port = True"),
        ('"CADNODE"', '"A_NAME_THAT_IS_TOO_LONG"', "1 to 16 ASCII characters"),
        ('"seg"', '"pdf"', "destinations[0].outputs[1] = 'pdf': input should be 'sr', 'measurements'"),
        ('name = "pacs"\n', "", "destinations[0].name is missing"),
        ("port = 4242\n", "", "destinations[0]: add port, or give a url"),
        ("= 30", "= 0,5", "Write quiet_seconds with a decimal point"),
        ("= 30", "= 30s", "a number with no unit"),
        ("= 30", "= nan", "node.quiet_seconds = nan"),
        ('"CADNODE"', "“CADNODE”", "curly quotes"),
        ('"CADNODE"', "CADNODE", 'text in "quotes"'),
        ('"data"', r'"D:\data"', "data_dir in 'single quotes'"),
        ('"data"', r'"C:\temp\new"', "single quotes"),
        ("port = 11112", "port = 11112\nPort = 104", "node.port stands twice"),
        ("[[sources]]", '[[sources]]\nae_title = "PACS"\n[[sources]]', "sources.ae_title: PACS stands twice"),
        ("[node]", "Settings for the trial\n[node]", "start a comment with #"),
        ("[node]", '[[routes]]\nplugin = "x"\nmatch = {Modallity = "MG"}\n[node]', "Modallity is no DICOM"),
    ],
)
def test_a_wrong_setting_is_named_with_its_remedy(load, clean, typed, message):
    with pytest.raises(SettingsError) as caught:
        load(CLEAN.replace(clean, typed))
    assert message in str(caught.value)


def test_another_encoding_is_named(load):
    with pytest.raises(SettingsError, match="Save it as UTF-8"):
        load(CLEAN, encoding="utf-16")


def test_the_environment_overrides_the_file_and_secrets_come_from_files(load):
    (load.folder / "secret").write_text("postgresql://u:hidden@db/site\n")
    settings = load(
        CLEAN,
        CADNODE_NODE__PORT="104",
        CADNODE_NODE__DATABASE_URL_FILE=str(load.folder / "secret"),
        CADNODE_DESTINATIONS__0__OUTPUTS="sr,sc",
        CADNODE_SOURCES__1__AE_TITLE="SCANNER",
        CADNODE_SOURCES__1__ADDRESSES="192.0.2.0/24",
        CADNODE_PLUGINS__PROBE__SETTINGS__RADIUS="5",
        CADNODE_CONSOLE__PORT="8081",
        CADNODE_DATA="no setting",
    )
    assert (settings.node.port, settings.console.port) == (104, 8081)
    assert (settings.destinations[0].port, settings.destinations[0].outputs) == (4242, ("sr", "sc"))
    assert [source.ae_title for source in settings.sources] == ["PACS", "SCANNER"]
    assert settings.plugin("probe").settings == {"radius": "5"}
    assert settings.node.database_url.get_secret_value() == "postgresql://u:hidden@db/site"
    assert "hidden" not in settings.model_dump_json() + repr(settings)


def test_the_environment_alone_suffices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = load_settings(None, {"CADNODE_SOURCES__0__AE_TITLE": "PACS", "CADNODE_NODE__SILENT": "true"})
    assert (settings.source("PACS").ae_title, settings.node.silent) == ("PACS", True)
    assert settings.node.data_dir == tmp_path / "data"


def test_a_wrong_secret_is_not_repeated(load):
    with pytest.raises(SettingsError, match=r"sources\[0\].token") as caught:
        load(CLEAN, CADNODE_SOURCES__0__TOKEN="hush")
    assert "hush" not in str(caught.value)


@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text('[]{}="\n.,#ab1 ', max_size=6))
def test_any_slip_gives_settings_or_a_message(load, start, length, slip):
    try:
        assert load(CLEAN[:start] + slip + CLEAN[start + length :]).node.port > 0
    except SettingsError as error:
        assert len(str(error)) > 20
