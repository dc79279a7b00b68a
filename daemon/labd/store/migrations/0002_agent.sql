-- One decision, with what was observed after it.
CREATE TABLE steps (
    run           TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    number        INTEGER NOT NULL,
    at            REAL NOT NULL,
    decider       TEXT NOT NULL,
    calls         TEXT NOT NULL, -- JSON
    why           TEXT NOT NULL,
    observations  TEXT NOT NULL, -- JSON
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    state         TEXT NOT NULL, -- JSON
    PRIMARY KEY (run, number)
);

-- One request to the model, as it was sent, with what came back.
CREATE TABLE exchanges (
    run           TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    step          INTEGER NOT NULL,
    purpose       TEXT NOT NULL,
    request       TEXT NOT NULL, -- JSON
    reply         TEXT NOT NULL, -- JSON
    error         TEXT NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    estimated     INTEGER NOT NULL,
    seconds       REAL NOT NULL
);
CREATE INDEX exchanges_by_step ON exchanges (run, step);

CREATE INDEX events_that_are_notes ON events (run) WHERE kind = 'note';

-- The tables of LangGraph's SQLite saver. They are made here so that they go with their run.
CREATE TABLE checkpoints (
    thread_id            TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    checkpoint_ns        TEXT NOT NULL DEFAULT '',
    checkpoint_id        TEXT NOT NULL,
    parent_checkpoint_id TEXT,
    type                 TEXT,
    checkpoint           BLOB,
    metadata             BLOB,
    PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id)
);

CREATE TABLE writes (
    thread_id     TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    checkpoint_ns TEXT NOT NULL DEFAULT '',
    checkpoint_id TEXT NOT NULL,
    task_id       TEXT NOT NULL,
    task_path     TEXT NOT NULL DEFAULT '',
    idx           INTEGER NOT NULL,
    channel       TEXT NOT NULL,
    type          TEXT,
    value         BLOB,
    PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
);

-- A run only ever goes on from its newest checkpoint, and `steps` has the history. Keeping just that one also means
-- that a clock which is put back cannot make an old checkpoint look like the newest.
CREATE TRIGGER prune_checkpoints AFTER INSERT ON checkpoints BEGIN
    DELETE FROM checkpoints WHERE thread_id = NEW.thread_id AND checkpoint_id != NEW.checkpoint_id;
    DELETE FROM writes WHERE thread_id = NEW.thread_id AND checkpoint_id != NEW.checkpoint_id;
END;
