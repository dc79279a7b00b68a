"""labd runs wet-lab experiments unattended."""
