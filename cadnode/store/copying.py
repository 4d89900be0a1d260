"""Copying a site's tables between databases of either kind, both migrated to the same revision."""

from sqlalchemy import JSON, Connection, MetaData, Table, func, insert, inspect, select

_BATCH = 500


def copy_tables(source: Connection, target: Connection) -> dict[str, int]:
    """Within the callers' transactions, into empty tables. Returns how many rows each got."""
    for connection in (source, target):
        if connection.dialect.name == "postgresql":  # it may wait long for the other side
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    # SQLite's list is the schema alone: a PostgreSQL database may hold others' tables too.
    names = _names(source if source.dialect.name == "sqlite" else target)
    originals, copies = MetaData(), MetaData()
    originals.reflect(source, only=names)
    copies.reflect(target, only=names)
    return {
        copy.name: _copy(source, originals.tables[copy.name], target, copy) for copy in copies.sorted_tables
    }


def _names(connection: Connection) -> list[str]:
    return [name for name in inspect(connection).get_table_names() if name != "alembic_version"]


def _copy(source: Connection, original: Table, target: Connection, copy: Table) -> int:
    for column in copy.columns:
        if isinstance(column.type, JSON):
            column.type.none_as_null = bool(column.nullable)
    count, query = 0, select(original).order_by(*original.primary_key).execution_options(yield_per=_BATCH)
    with source.execute(query) as result:
        for rows in result.mappings().partitions(_BATCH):
            target.execute(insert(copy), [dict(row) for row in rows])
            count += len(rows)
    if target.dialect.name == "postgresql" and (serial := copy.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(f'"{copy.name}"', serial.name)
        target.execute(select(func.setval(sequence, func.coalesce(func.max(serial), 0) + 1, False)))
    return count
