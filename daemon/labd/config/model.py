"""The lab file's `model:` section."""

from labd.config.document import Section
from labd.core.quantity import Seconds


class ModelConfig(Section):
    """An OpenAI-compatible server. Its key comes from OPENAI_API_KEY, never from a file."""

    name: str
    base_url: str | None = None
    timeout: Seconds = 120
