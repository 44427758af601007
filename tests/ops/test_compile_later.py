import numba
import numpy as np
import pytest

from gpu_dr.backend import jit as compile_later


def is_compiled():
    return False


compile_later.compiled_in_place_of(is_compiled)(lambda: True)


def note_whether_compiled(out, row):
    out[row] = is_compiled()


@pytest.mark.parametrize("new_process", [False, True])
def test_code_is_compiled_once_that_repays_and_used_ever_after(monkeypatch, tmp_path, new_process):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    out, function = np.zeros(3), None
    for row, seconds in enumerate([0.1, 100, 0.1]):
        if new_process or function is None:
            function = compile_later.CompiledLater(note_whether_compiled)
        function(seconds, out, row)
    assert out.tolist() == [0, 1, 1]
