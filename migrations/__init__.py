"""The Alembic revisions of the log's schema.

A revision may add to the schema, but never rewrites a record, and never uses Alembic's batch mode,
which would rebuild the table without its triggers. List each in `tracestore.log.schema.REVISIONS`.
"""
