"""The action vocabulary."""
