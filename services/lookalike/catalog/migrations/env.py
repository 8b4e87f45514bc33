"""Alembic's entry point. `lookalike.catalog.database` lends it a connection in a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
