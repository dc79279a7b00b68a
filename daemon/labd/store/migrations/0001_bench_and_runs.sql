-- Times are UTC, in seconds, unless a comment says otherwise. Volumes are in mL.
-- `bench` keeps benches apart: the lab's name for a real one, `simulated:<id>` for each simulated world.

CREATE TABLE runs (
    number     INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused: sample ids are made from it
    id         TEXT UNIQUE,
    bench      TEXT NOT NULL,
    simulated  INTEGER NOT NULL,
    name       TEXT NOT NULL,
    kind       TEXT NOT NULL,
    decider    TEXT NOT NULL,
    seed       INTEGER NOT NULL,
    status     TEXT NOT NULL,
    reason     TEXT NOT NULL,
    actor      TEXT NOT NULL,
    created    REAL NOT NULL,
    started    REAL,
    ended      REAL,
    file       TEXT NOT NULL,
    experiment TEXT NOT NULL, -- the files, exactly as they were
    lab        TEXT NOT NULL,
    details    TEXT NOT NULL  -- JSON: units, goal, versions, instruments
);

CREATE TABLE trials (
    run        TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    number     INTEGER NOT NULL,
    place      TEXT NOT NULL, -- step and call, the same on replay
    step       INTEGER NOT NULL,
    decider    TEXT NOT NULL,
    parameters TEXT NOT NULL, -- JSON, in each parameter's own unit
    status     TEXT NOT NULL,
    reason     TEXT NOT NULL,
    results    TEXT NOT NULL, -- JSON, in each result's own unit
    margin     REAL,
    finished   INTEGER NOT NULL,
    disturbed  INTEGER NOT NULL,
    cleanup    TEXT NOT NULL,
    started    REAL NOT NULL,
    ended      REAL,
    PRIMARY KEY (run, number),
    UNIQUE (run, place)
);

-- The journal.
CREATE TABLE actions (
    id        TEXT PRIMARY KEY,
    bench     TEXT NOT NULL,
    run       TEXT,
    step      INTEGER,
    trial     INTEGER,
    kind      TEXT NOT NULL,
    arguments TEXT NOT NULL, -- JSON
    actor     TEXT NOT NULL,
    status    TEXT NOT NULL,
    started   REAL NOT NULL,
    ended     REAL,
    message   TEXT NOT NULL,
    results   TEXT NOT NULL, -- JSON: name -> [value, unit]
    progress  TEXT NOT NULL  -- JSON: what the action needs to go on after a restart
);
CREATE INDEX actions_by_run ON actions (run, step);

-- One start of one pump.
CREATE TABLE transfers (
    id        TEXT PRIMARY KEY,
    bench     TEXT NOT NULL,
    owner     TEXT NOT NULL,
    action    TEXT NOT NULL,
    dose      TEXT NOT NULL,
    pump      TEXT NOT NULL,
    source    TEXT NOT NULL,
    target    TEXT NOT NULL,
    before    REAL NOT NULL, -- confirmed by earlier transfers of the same dose
    requested REAL NOT NULL,
    rate      REAL,          -- mL/min
    factor    REAL NOT NULL, -- true volume for each mL that the pump counts
    baseline  REAL NOT NULL,
    confirmed REAL NOT NULL,
    uncertain REAL NOT NULL,
    status    TEXT NOT NULL,
    reason    TEXT NOT NULL,
    started   REAL NOT NULL,
    ended     REAL
);
CREATE INDEX transfers_by_owner ON transfers (bench, owner);
CREATE INDEX transfers_by_end ON transfers (bench, ended);
CREATE INDEX transfers_unsettled ON transfers (bench) WHERE status IN ('open', 'uncertain');

CREATE TABLE questions (
    id       TEXT PRIMARY KEY,
    bench    TEXT NOT NULL,
    run      TEXT,
    kind     TEXT NOT NULL,
    subject  TEXT NOT NULL,
    message  TEXT NOT NULL,
    wants    TEXT NOT NULL, -- JSON: name -> unit
    asked    REAL NOT NULL,
    deadline REAL NOT NULL,
    status   TEXT NOT NULL,
    answer   TEXT NOT NULL, -- JSON: name -> value
    actor    TEXT NOT NULL,
    closed   REAL
);
CREATE INDEX questions_by_status ON questions (bench, status);

CREATE TABLE events (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    bench   TEXT NOT NULL,
    run     TEXT,
    at      REAL NOT NULL,
    kind    TEXT NOT NULL,
    message TEXT NOT NULL,
    actor   TEXT NOT NULL,
    data    TEXT NOT NULL -- JSON
);
CREATE INDEX events_by_run ON events (run, at);
CREATE INDEX events_by_time ON events (bench, at);

-- What a bench has to remember over a restart: its trip, levels, sessions and so on.
CREATE TABLE bench_state (
    bench TEXT NOT NULL,
    key   TEXT NOT NULL,
    value TEXT NOT NULL, -- JSON
    PRIMARY KEY (bench, key)
) WITHOUT ROWID;

CREATE TABLE series (
    id      INTEGER PRIMARY KEY,
    bench   TEXT NOT NULL,
    channel TEXT NOT NULL,
    unit    TEXT NOT NULL,
    UNIQUE (bench, channel, unit)
);

CREATE TABLE readings (
    series INTEGER NOT NULL,
    at     INTEGER NOT NULL, -- ms
    value,                   -- a number, or as text the reason why there is none
    PRIMARY KEY (series, at)
) WITHOUT ROWID;
