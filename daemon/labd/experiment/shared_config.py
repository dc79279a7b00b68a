"""The experiment file's `shared:` section."""

from labd.config.document import Section


class SharedConfig(Section):
    """PLACEHOLDER"""
