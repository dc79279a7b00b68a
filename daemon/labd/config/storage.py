"""The lab file's `storage:` section."""

from labd.config.document import Section


class StorageConfig(Section):
    """PLACEHOLDER"""
