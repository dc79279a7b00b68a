"""YAML loading and the lab file."""
