"""LangGraph's checkpoints, in the same database as the rest of the record. A trigger there prunes them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiosqlite
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from labd.store.database import Database


def _connect(database: Database) -> aiosqlite.Connection:
    """Opened by the database itself, so with its settings and its key.

    It commits each statement by itself, so the journal never waits for a lock that is held across an await.
    """
    return aiosqlite.Connection(database.connect, iter_chunk_size=64)


@asynccontextmanager
async def checkpointer(database: Database) -> AsyncIterator[AsyncSqliteSaver]:
    with database.file.errors():
        async with _connect(database) as connection:
            # State is JSON, so no class named in a checkpoint is ever imported.
            saver = AsyncSqliteSaver(connection, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
            saver.is_setup = True  # by labd's migrations
            yield saver
