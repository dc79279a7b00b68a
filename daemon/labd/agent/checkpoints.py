"""LangGraph's checkpoints, in the same database as the rest of the record. A trigger there prunes them."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiosqlite
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from labd.store.database import Database


class _Saver(AsyncSqliteSaver):
    """It saves when the notebook has changed: so after a decision and after an update, but not in between.

    What lies between follows from the decision and the journal, and is worked out again after a restart.
    """

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if "notebook" in new_versions or "ending" in new_versions:
            return await super().aput(config, checkpoint, metadata, new_versions)
        return config

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Only an interrupt is kept. Nodes run one at a time, so a node's output is in the checkpoint that follows."""
        if any(channel == "__interrupt__" for channel, _ in writes):
            await super().aput_writes(config, writes, task_id, task_path)


@asynccontextmanager
async def checkpointer(database: Database) -> AsyncIterator[AsyncSqliteSaver]:
    with database.file.errors():
        # `database.connect` brings the database's settings and encryption key. It is in autocommit mode, so the
        # journal never waits for a lock that is held across an await.
        async with aiosqlite.Connection(database.connect, iter_chunk_size=64) as connection:
            # State is JSON, so no class named in a checkpoint is ever imported.
            saver = _Saver(connection, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
            saver.is_setup = True  # by labd's migrations
            yield saver
