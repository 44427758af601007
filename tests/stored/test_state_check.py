import numpy as np
import pytest

from gpu_dr.io.stored.state_check import Numbers, check_state

FORM = {
    "z": Numbers("f", "n 2"),
    "rows": (None, Numbers("i", "m", below="n")),
    "runs": [{"mean": Numbers("f", "n p", gaps=True, least=0)}],
    "dtype": {"float32", "float64"},
    "dt": float,
}
STATE = {
    "z": np.ones((3, 2)),
    "rows": np.array([0, 2]),
    "runs": [{"mean": np.full((3, 1), np.nan)}, {"mean": np.zeros((3, 5))}],
    "dtype": "float32",
    "dt": 1,
}


def test_a_state_that_fits_gives_its_lengths():
    assert check_state(STATE, FORM) == {"n": 3, "m": 2}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("z", np.ones((3, 3))),
        ("z", np.ones((3, 2), int)),
        ("z", np.full((3, 2), np.nan)),
        ("z", [[1.0, 1.0]]),
        ("rows", np.array([3])),
        ("rows", np.array([-1])),
        ("runs", [{"mean": np.zeros((4, 1))}]),
        ("runs", [{"mean": np.full((3, 1), np.inf)}]),
        ("runs", [{"mean": -np.ones((3, 1))}]),
        ("runs", [{}]),
        ("dtype", np.ones(2)),
        ("dt", np.inf),
        ("dt", 10**30),
    ],
)
def test_one_that_does_not_is_refused_by_name(key, value):
    with pytest.raises(ValueError, match="mean" if key == "runs" else key):
        check_state(STATE | {key: value}, FORM)
