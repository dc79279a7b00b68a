"""Experiment files, and how they are carried out."""
