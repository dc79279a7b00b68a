"""The queue, the life cycle of a run, late results, and actions from outside a run."""
