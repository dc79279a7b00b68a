-- The number of the run's first trial that had the same conditions.
ALTER TABLE trials ADD COLUMN repeats INTEGER;
