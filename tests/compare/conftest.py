import pytest

import gpu_dr as dr
from gpu_dr.datasets import wake


@pytest.fixture(scope="session")
def wake_result():
    n = 600
    speed = wake.free_stream(n)
    return dr.compare(
        wake.transient_wake(n), range(1, 4), length=wake.DIAMETER, speed=speed, shown=3
    )
