"""audit, backup, restore, health and the JSON log, as an operator uses them."""

import json

import pytest

from cadnode.store.audit_reading import last_seq
from cadnode.store.signing import standing_tip
from support.audit import fill, remove
from support.node import Node, Pacs, destination, study
from support.tools import free_port, wait_for


@pytest.fixture
def site(tmp_path):
    with Node(tmp_path).site() as site:
        fill(site, 5)
        yield site


def test_a_commands_entries_are_signed_with_no_node_running(cadnode, site, tmp_path):
    assert cadnode("audit export --format JSONL --out log.jsonl --reason inspection") == ""
    assert json.loads((tmp_path / "log.jsonl").read_text().splitlines()[-1])["reason"] == "inspection"
    assert len(cadnode("audit export").splitlines()) == 8
    assert cadnode("audit verify") == "The audit log verifies: 7 entries, 7 of them signed.\n"
    assert "Cannot write" in cadnode("audit export --out no/folder.csv", 2)


def test_a_cut_fails_until_it_is_resealed_with_a_reason(cadnode, site, tmp_path):
    (tmp_path / "public.pem").write_text(cadnode("audit key"))
    assert "nothing to reseal" in cadnode("audit reseal --reason none", 2)
    assert "no Ed25519 public key" in cadnode("audit verify --public-key data/audit.key", 2)
    remove(site, 5)
    verdict = json.loads(cadnode("audit verify --json --public-key public.pem", 1))
    assert (verdict["ok"], verdict["entries"], verdict["signed"], last_seq(site.db)) == (False, 4, 5, 4)
    assert "lacks entry 5" in cadnode("audit verify", 1)
    cadnode("audit reseal --reason rollback")
    assert "resealed the log: rollback" in cadnode("audit verify --public-key public.pem")


def test_backup_restore_and_the_move_say_what_stands_in_their_way(cadnode, site, tmp_path):
    assert "complete and verified" in cadnode("backup first")
    assert "not an empty folder" in cadnode("backup first", 2)
    assert "is no backup" in cadnode("backup second --previous data", 2)
    assert "did not finish" in cadnode("backup cadnode.toml/below", 1)
    assert "is no backup" in cadnode("restore nowhere", 2)
    assert "never overwritten" in cadnode("restore first", 2)
    assert "Set node.database_url" in cadnode("move-to-postgres", 2)
    Node(tmp_path / "new", node={"data_dir": "../first"})
    assert "the backup itself" in cadnode("restore first --config new/cadnode.toml", 2)
    Node(tmp_path / "new")
    (tmp_path / "first" / "checkpoints" / "latest.json").rename(tmp_path / "aside")
    assert "--force" in cadnode("restore first --config new/cadnode.toml", 1)
    (tmp_path / "aside").rename(tmp_path / "first" / "checkpoints" / "latest.json")
    assert "verifies: 7 entries" in cadnode("restore first --config new/cadnode.toml")


def test_a_running_node_is_watched_replayed_and_cleared_out(cadnode, tmp_path):
    images = study(PatientID="ID-4711", PatientName="Test^Phantom", PatientBirthDate="19010203")
    uid, silent = images[0].StudyInstanceUID, {"syslog": {"host": "127.0.0.1", "port": free_port()}}
    tables = {"monitoring": {"port": free_port()}, "retention": {"days": 0}, "audit": silent}
    with Pacs() as pacs:
        node = Node(tmp_path, node={"log_format": "json"}, destinations=[destination(pacs)], **tables)
        assert "no answer" in cadnode("health", 1)
        with node, node.site() as site:
            assert cadnode("health") == cadnode("health --live") == "ok\n"
            node.send(images)
            assert node.send(images, calling="OTHER") is None
            wait_for(lambda: node.study(uid)["images"][0]["purged"])
            wait_for(lambda: standing_tip(site).last == last_seq(site.db))
            assert "no longer kept" in cadnode(f"audit replay {uid}", 1)
            assert "No study" in cadnode("audit replay 1.2", 2)
            del node.tables["monitoring"]
            node.write_config()
            assert cadnode("health") == "ok\n"
    assert (len(pacs.of(uid)), "verifies" in cadnode("audit verify")) == (1, True)
    log = node.log.read_text()
    lines = [json.loads(line) for line in log.splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "logger", "message")}
    warnings = [line["message"].split()[0] for line in lines if line["level"] == "warning"]
    assert sorted(warnings) == ["Audit", "Rejected"]
    assert not [word for word in ("ID-4711", "Phantom", "19010203") if word in log]
