"""Connecting to SQLite or PostgreSQL. All that differs between the two is here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import structlog
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from lookalike.errors import InvalidInputError, UnavailableError

log = structlog.get_logger()

_MIGRATION_LOCK = 0x4C4F4F4B  # any number that is ours alone among PostgreSQL's advisory locks


def open_database(location: Path | str) -> sa.Engine:
    """A SQLite file or a PostgreSQL URL, with its tables brought up to date."""
    engine = _sqlite(location) if isinstance(location, Path) else _postgresql(location)
    try:
        with transaction(engine) as connection:
            _migrate(connection)
    except BaseException:
        engine.dispose()
        raise
    return engine


@contextmanager
def transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    try:
        with engine.begin() as connection:
            yield connection
    except (sa.exc.IntegrityError, sa.exc.DataError):
        raise  # a fault of ours, which waiting will not cure
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        log.warning("the catalog store failed", cause=str(getattr(error, "orig", error)))
        raise UnavailableError(
            "the catalog store is unreachable, full or damaged; the server's log has the cause"
        ) from error


def _sqlite(file: Path) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        connect_args={"timeout": 30},
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")  # readers and the writer do not wait
        connection.execute("PRAGMA synchronous=FULL")  # a commit survives a power cut

    return engine


def _postgresql(url: str) -> sa.Engine:
    scheme, _, rest = url.partition("://")
    try:
        if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
            raise ValueError(scheme)
        return sa.create_engine(
            f"postgresql+psycopg://{rest}",
            connect_args={"connect_timeout": 10},
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except (ValueError, sa.exc.ArgumentError):
        raise InvalidInputError(
            "--database takes a URL such as postgresql://USER@HOST/DATABASE"
        ) from None
    except ImportError:
        raise InvalidInputError(
            "PostgreSQL needs its driver; in Lookalike's folder, run `pip install '.[postgres]'`"
        ) from None


def _migrate(connection: sa.Connection) -> None:
    # Replicas that start together take turns, and a migration happens whole or not at all.
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    config = Config(attributes={"connection": connection})
    scripts = str(Path(__file__).parent / "migrations")
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise InvalidInputError(
            "the catalog store was written by a newer release; upgrade Lookalike"
        ) from error
