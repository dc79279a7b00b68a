"""Gate, journal, inventory, sampler and supervisor: all that commands a driver."""
