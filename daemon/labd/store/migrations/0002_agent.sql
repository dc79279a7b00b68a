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
