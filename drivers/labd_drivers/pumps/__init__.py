"""Syringe and peristaltic pumps."""
