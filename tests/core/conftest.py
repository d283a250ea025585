import os
from pathlib import Path

import pytest

from leastwise.numerics.core import library

# `test_building` runs these tests again on a build of its own, which it names here.
OTHER_BUILD = os.environ.get("CORE_UNDER_TEST")


@pytest.fixture(params=[OTHER_BUILD] if OTHER_BUILD else library.supported())
def core(request, monkeypatch):
    """Each build of the core that this machine can run, in turn."""
    path = Path(request.param) if OTHER_BUILD else library.path_of(request.param)
    monkeypatch.setattr(library, "chosen", lambda: library.loaded(path))
