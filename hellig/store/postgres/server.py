"""The database's address, the settings of every session, and the connection pools."""

import asyncio
import contextlib
import selectors
import time
from collections.abc import Iterator
from typing import Any

import psycopg
from procrastinate.exceptions import ConnectorException
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import Format
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolTimeout

from hellig.errors import ConfigError
from hellig.store.base import Row, StoreError

# A transaction that is idle for this long is a frozen replica's. It ends, and frees its locks.
IDLE_TRANSACTION_SECONDS = 5.0
CHECKOUT_SECONDS = 5.0
STATEMENT_SECONDS = 10.0
RECONNECT_SECONDS = 0.25
SERVING_APPLICATION_NAME = "hellig serve"

_DEFAULT_PARAMETERS = {
    "connect_timeout": "5",
    "keepalives_idle": "30",
    "target_session_attrs": "read-write",
    "tcp_user_timeout": "10000",
}
_SESSION_SETTINGS = """
    SET search_path = hellig;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') <> 'remote_apply';
    SET tcp_keepalives_idle = 30;
    -- Plans are cached, and one made for a nearly empty table must stay good as it fills.
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
"""
# psycopg infers a list's type from its items, which is slow and fails for [0, 0.5] or [None].
ARRAY_CLASSES: frozendict[str, type[Row]] = frozendict(
    (name, type(name, (tuple,), {})) for name in ("bytea", "float8", "int4", "int8", "text")
)
# For one check, poll takes one system call where epoll takes four. Windows has neither.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class InvalidValueError(ValueError):
    """PostgreSQL cannot store a value, such as text with a NUL or a key too long to index."""


class Session(psycopg.Connection[Any]):
    """A connection that closes itself if a response takes more than `response_timeout` seconds."""

    response_timeout: float | None = None
    cursors: dict[str, psycopg.RawCursor[Any]]

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.response_timeout)
        except psycopg.OperationalError:
            self.pgconn.finish()
            raise


class AsyncSession(psycopg.AsyncConnection[Any]):
    response_timeout: float | None = None

    async def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return await super().wait(gen, interval, timeout or self.response_timeout)
        except psycopg.OperationalError:
            if timeout is None:
                self.pgconn.finish()
            raise

    def notifies(self, *, timeout: float | None = None, stop_after: int | None = None) -> Any:
        """With an explicit timeout, a period without notifications leaves the session open."""
        return super().notifies(timeout=timeout or self.response_timeout, stop_after=stop_after)


class Server:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error, UnicodeError:  # Its message would quote the URL.
            given = {}
        # An unescaped @ or / leaves a part of the password in another field.
        host, port, database = (str(given.get(key, "")) for key in ("host", "port", "dbname"))
        if not given or "@" in host + database or port.strip("0123456789,"):
            raise ConfigError(
                "That is not a valid PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST/DATABASE"
                ", with any @, /, ? or % in the password percent-encoded."
            )
        self.name = f"postgresql://{host}{':' if port else ''}{port}/{database}"
        self.conninfo = make_conninfo("", **(_DEFAULT_PARAMETERS | given))
        self.connect_error = ""
        self.configure(is_serving=False)

    def configure(self, *, is_serving: bool) -> None:
        timeout = STATEMENT_SECONDS if is_serving else 600  # A command may scan a whole table.
        self.response_timeout = timeout * 1.2  # Normally the server's timeout comes first.
        self._options: dict[str, Any] = {"autocommit": True, "client_encoding": "utf8"}
        self._options["application_name"] = SERVING_APPLICATION_NAME if is_serving else "hellig"
        self._settings = (
            f"{_SESSION_SETTINGS} SET statement_timeout = '{timeout}s'; "
            f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s';"
        )

    def connect(self) -> Session:
        with contextlib.ExitStack() as cleanup:
            session = Session.connect(self.conninfo, prepare_threshold=1, **self._options)
            cleanup.callback(session.close)
            session.response_timeout, session.cursors = self.response_timeout, {}
            session.prepared_max, adapters = 250, session.adapters
            for name, array_class in ARRAY_CLASSES.items():
                dumper = adapters.get_dumper_by_oid(adapters.types[name].array_oid, Format.BINARY)
                adapters.register_dumper(array_class, dumper)
            session.execute(self._settings)
            cleanup.pop_all()
        return session

    async def connect_async(self, response_timeout: float, settings: str = "") -> AsyncSession:
        async with contextlib.AsyncExitStack() as cleanup:
            session = await AsyncSession.connect(self.conninfo, **self._options)
            cleanup.push_async_callback(session.close)
            session.response_timeout = response_timeout
            await session.execute(self._settings + settings)
            cleanup.pop_all()
        return session

    # psycopg-pool backs off exponentially and logs each failed attempt. Given a `connect` that
    # retries at a fixed interval, it works again as soon as the database does.

    def create_pool(self, max_size: int) -> ConnectionPool[Any]:
        server = self

        class RetryingSession(Session):
            @classmethod
            def connect(cls, *_: Any, **__: Any) -> Any:
                while not pool.closed:
                    with server._record_connect_error():
                        return server.connect()
                    time.sleep(RECONNECT_SECONDS)
                raise psycopg.OperationalError("the store is closed")

        def check_session(session: Session) -> None:
            """An idle session is readable only if the server ended it. This takes no round trip."""
            with _Selector() as selector:
                selector.register(session, selectors.EVENT_READ)
                if selector.select(0):
                    session.pgconn.finish()
                    pool.drain()
                    raise psycopg.OperationalError("the server closed the session")

        pool: ConnectionPool[Any] = ConnectionPool(
            connection_class=RetryingSession,
            check=check_session,
            min_size=0,
            max_size=max_size,
            num_workers=1,
            open=True,
        )
        return pool

    def create_async_pool(self, timeout: float, settings: str = "") -> AsyncConnectionPool[Any]:
        """Return a pool of one connection, which is the form in which Procrastinate takes it."""
        server = self

        class RetryingSession(AsyncSession):
            @classmethod
            async def connect(cls, *_: Any, **__: Any) -> Any:
                while not pool.closed:
                    with server._record_connect_error():
                        return await server.connect_async(timeout, settings)
                    await asyncio.sleep(RECONNECT_SECONDS)
                raise psycopg.OperationalError("the store is closed")

        pool: AsyncConnectionPool[Any] = AsyncConnectionPool(
            connection_class=RetryingSession, min_size=1, num_workers=1, open=False, timeout=timeout
        )
        return pool

    @contextlib.contextmanager
    def _record_connect_error(self) -> Iterator[None]:
        try:
            yield
            self.connect_error = ""
        except psycopg.Error as error:
            self.connect_error = describe_error(error)

    @contextlib.contextmanager
    def check_out(self, pool: ConnectionPool[Any]) -> Iterator[Session]:
        """During an outage this fails quickly, or queued callers would time out one by one."""
        timeout = 2 * RECONNECT_SECONDS if self.connect_error else CHECKOUT_SECONDS
        try:
            session = pool.getconn(timeout)
        except PoolTimeout as error:
            raise StoreError(f"PostgreSQL: {self.connect_error or error}") from None
        try:
            yield session
        finally:
            pool.putconn(session)


def describe_error(error: BaseException) -> str:
    """Return an error's first line. The others may quote a row, and so what someone typed."""
    if isinstance(error, ConnectorException):
        error = error.__cause__ or error
    return str(error).strip().partition("\n")[0].rstrip(".")


@contextlib.contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, ConnectorException) as error:
        # A retry cannot cure these two, and a StoreError would fail the batch's other events too.
        is_invalid = isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded)
        error_class = InvalidValueError if is_invalid else StoreError
        raise error_class(f"PostgreSQL: {describe_error(error)}") from None
