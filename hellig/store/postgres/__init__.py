"""PostgreSQL, shared by any number of replicas."""

from hellig.store.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
