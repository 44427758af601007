from types import SimpleNamespace

import pytest

from gpu_dr.backend.stages import listening


@pytest.fixture
def stages():
    """The stages that have finished, in that order."""
    finished = []
    with listening(SimpleNamespace(started=lambda stage: None, finished=finished.append)):
        yield finished
