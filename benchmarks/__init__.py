"""A regular package, since some releases of pyarrow install one of this name."""
