import gc
import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.safety", "tests.support")

# A developer's own settings must never lead a test to a real bench, a real record or a public server.
for name in [name for name in os.environ if name.startswith(("LABD_", "OPENAI_")) and not name.startswith("LABD_TEST")]:
    del os.environ[name]
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
gc.set_threshold(20_000)  # as the command sets it
