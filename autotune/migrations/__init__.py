"""Reads what earlier releases stored. Only the schema of the database is migrated elsewhere, in `store`."""
