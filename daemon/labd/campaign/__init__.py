"""A run's trials, with those of its warm start and of other benches."""
