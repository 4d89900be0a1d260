"""The schema, and the audit chain under concurrent writers, on both databases."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import func, select, text
from sqlalchemy.exc import DBAPIError

from cadnode.settings.loading import SettingsError
from cadnode.settings.schema import Settings
from cadnode.store import audit
from cadnode.store.site import open_site
from cadnode.store.tables import AuditEntry, Base, StudyRow


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path):
    node = (
        {"database_url": request.getfixturevalue("postgres").database()} if request.param != "sqlite" else {}
    )
    with open_site(Settings.model_validate({"node": node}, context={"folder": tmp_path})) as site:
        yield site


def count(site, table):
    with site.db.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def test_the_migrations_build_the_tables_that_the_code_expects(site):
    with site.db.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_writers_on_separate_connections_extend_one_chain(site):
    def write(writer):
        with open_site(site.settings) as own:
            for number in range(10):
                own.record("test.written", writer=writer)
                own.record("test.repeated", key=str(number))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    with site.db.read() as session:
        entries = session.scalars(select(AuditEntry).order_by(AuditEntry.seq)).all()
    assert [entry.seq for entry in entries] == list(range(1, 51))
    assert [entry.previous_hash for entry in entries] == [audit.GENESIS, *(e.hash for e in entries[:-1])]


def test_a_change_and_its_entry_commit_together(site):
    with pytest.raises(ZeroDivisionError), site.db.write() as session:
        session.add(StudyRow(uid="1.2", source="PACS"))
        audit.record(session, "test.written")
        raise ZeroDivisionError
    assert (count(site, StudyRow), count(site, AuditEntry)) == (0, 0)


@pytest.mark.parametrize("statement", ["UPDATE audit_log SET actor = 'x'", "DELETE FROM audit_log"])
def test_the_database_refuses_to_change_an_entry(site, statement):
    site.record("test.written")
    with pytest.raises(DBAPIError, match="append-only"), site.db.write() as session:
        session.execute(text(statement))


def test_any_text_hashes_as_it_reads_back(site):
    site.record("test.written", actor="a\0b", reason="\udcff é", note="\0\udcff")
    with site.db.read() as session:
        entry = dict(session.execute(select(AuditEntry.__table__)).mappings().one())
    assert audit.entry_hash(entry) == entry["hash"]


def test_the_hashed_form_of_an_entry_is_fixed():
    values = (1, "k", "t", "é", "a", None, None, "{}", "0")
    expected = hashlib.sha256(rb'[1,"k","t","\u00e9","a",null,null,"{}","0"]').hexdigest()
    assert audit.entry_hash(dict(zip(audit.HASHED_FIELDS, values, strict=True))) == expected


def test_a_database_from_a_later_version_is_left_alone(site):
    with site.db.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SettingsError, match="later cadnode"):
        site.db.migrate()
