-- Trials that a run learns from but did not carry out: those of its warm start, and those of other benches.
CREATE TABLE other_trials (
    run        TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    id         TEXT NOT NULL,
    shared     INTEGER NOT NULL,
    bench      TEXT NOT NULL,
    source     TEXT NOT NULL,
    parameters TEXT NOT NULL, -- JSON, in this run's units
    status     TEXT NOT NULL,
    results    TEXT NOT NULL, -- JSON, in this run's units
    margin     REAL,
    PRIMARY KEY (run, id)
);
