"""Internal: tables, migrations, the spool and the audit log."""
