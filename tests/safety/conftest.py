import pytest

from tests.safety.benches import lab
from tests.support.mortal import Mortal


@pytest.fixture
def make(tmp_path):
    """Makes a bench from the arguments of `benches.lab`."""
    return lambda *more, **options: Mortal(lab(*more, **options), tmp_path)
