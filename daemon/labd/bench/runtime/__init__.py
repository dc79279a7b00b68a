"""The bench's thread and event loop, in real or in virtual time."""
