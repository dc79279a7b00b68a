import atexit
import gc
import os

import pytest
from hypothesis import given, settings, strategies

from labd.core.pauses import SELDOM

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.safety", "tests.support")

# A developer's own settings must never lead a test to a real bench, a real record or a public server.
for name in [name for name in os.environ if name.startswith(("LABD_", "OPENAI_")) and not name.startswith("LABD_TEST")]:
    del os.environ[name]
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
gc.set_threshold(SELDOM)
atexit.register(gc.freeze)


def pytest_collection_finish():
    given(strategies.none())(lambda _: None)()  # at its first use it looks for an object that freezing would hide
    gc.freeze()  # the collector need not look through the libraries and the tests again and again
