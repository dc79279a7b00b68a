-- What stands out in each few dozen consecutive readings, so that a plot of a week need not read them all.
-- Times are in ms. `low`, `high` and `mean` are NULL if no reading had a value, and the last three if all had one.
CREATE TABLE blocks (
    series    INTEGER NOT NULL,
    last      INTEGER NOT NULL,
    first     INTEGER NOT NULL,
    mean      REAL,
    low_at    INTEGER,
    low       REAL,
    high_at   INTEGER,
    high      REAL,
    first_bad INTEGER,
    last_bad  INTEGER,
    reason    TEXT,
    PRIMARY KEY (series, last)
) WITHOUT ROWID;
