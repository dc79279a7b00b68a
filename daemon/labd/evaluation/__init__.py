"""`labd eval`: seeded tasks on the simulated bench, each scored against what is true there."""
