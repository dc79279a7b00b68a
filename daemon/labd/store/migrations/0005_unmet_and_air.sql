-- The conditions or doses that a trial did not get.
ALTER TABLE trials ADD COLUMN unmet TEXT NOT NULL DEFAULT '';
ALTER TABLE other_trials ADD COLUMN unmet TEXT NOT NULL DEFAULT '';

-- The parts of `confirmed` that were pumped after the source was empty, and after it may have been.
ALTER TABLE transfers ADD COLUMN air REAL NOT NULL DEFAULT 0;
ALTER TABLE transfers ADD COLUMN maybe_air REAL NOT NULL DEFAULT 0;
