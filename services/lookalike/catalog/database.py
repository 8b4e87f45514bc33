"""Connecting to SQLite or PostgreSQL. All that differs between the two is here."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import structlog
import tenacity
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from lookalike.catalog.schema import state
from lookalike.errors import InvalidInputError, UnavailableError
from lookalike.extras import install_command

log = structlog.get_logger()

_MIGRATION_LOCK = 0x4C4F4F4B  # any number that is ours alone among PostgreSQL's advisory locks
_LOCK = state.update().values(last_change=state.c.last_change).returning(*state.c)
# A server that vanishes without closing its connections is noticed within a minute.
_CONNECTION = {
    "connect_timeout": 10,
    "keepalives_idle": 20,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 50_000,
}


class Database:
    """Safe for many threads and many processes. A transaction is durable when its block ends."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._turn = threading.Lock()  # SQLite's own way to wait for its lock is to sleep

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except (sa.exc.IntegrityError, sa.exc.DataError):
            raise  # a fault of ours, which waiting will not cure
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            log.warning("the catalog store failed", cause=str(getattr(error, "orig", error)))
            raise UnavailableError(
                "the catalog store is unreachable, full or damaged; the server's log has the cause"
            ) from error

    @contextmanager
    def locked(self) -> Iterator[tuple[sa.Connection, sa.Row[Any]]]:
        """A transaction that excludes all other writers, and the row of the table `state`."""
        with self._turn, self.transaction() as connection:
            yield connection, connection.execute(_LOCK).one()

    def close(self) -> None:
        self.engine.dispose()


def open_database(location: Path | str) -> Database:
    """A SQLite file or a PostgreSQL URL, with its tables brought up to date."""
    database = Database(_sqlite(location) if isinstance(location, Path) else _postgresql(location))
    try:
        with database.transaction() as connection:
            _migrate(connection)
    except BaseException:
        database.close()
        raise
    return database


def _sqlite(file: Path) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        connect_args={"timeout": 30},
        hide_parameters=True,
    )

    # Of two processes that switch a new file to WAL at once, SQLite fails one without waiting.
    @sa.event.listens_for(engine, "connect")
    @tenacity.retry(
        retry=tenacity.retry_if_exception_message("database is locked"),
        wait=tenacity.wait_random(0, 0.05),
        stop=tenacity.stop_after_delay(5),
        reraise=True,
    )
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")  # readers and the writer do not wait
        connection.execute("PRAGMA synchronous=FULL")  # a commit survives a power cut
        # Pages of 4 KiB. At the default of 1,000, each batch of an import waits for a checkpoint.
        connection.execute("PRAGMA wal_autocheckpoint=16000")

    return engine


def _postgresql(url: str) -> sa.Engine:
    scheme, _, rest = url.partition("://")
    try:
        # After a bare @ in a password, the rest of it would be taken for the host, and be logged.
        if scheme not in ("postgres", "postgresql", "postgresql+psycopg") or rest.count("@") > 1:
            raise ValueError(scheme)
        return sa.create_engine(
            f"postgresql+psycopg://{rest}",
            connect_args=_CONNECTION,
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except (ValueError, sa.exc.ArgumentError):
        raise InvalidInputError(
            "--database takes a URL such as postgresql://USER:PASSWORD@HOST/DATABASE, "
            "with any @ in the password written as %40"
        ) from None
    except ImportError:
        raise InvalidInputError(
            f"PostgreSQL needs its driver. Run: {install_command('postgres')}"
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
