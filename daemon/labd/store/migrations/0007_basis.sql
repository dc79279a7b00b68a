-- JSON: what the results of an action outside a trial rest on. See `Basis` in rows.py.
ALTER TABLE actions ADD COLUMN basis TEXT NOT NULL DEFAULT '{}';
