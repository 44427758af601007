import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.io.stored.model_file import VERSION, read_model
from gpu_dr.models import model_class
from tests.stored import samples

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
FILES = sorted(samples.HERE.glob("model_version_*/*.h5"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_what_it_gave(path):
    with np.load(path.with_name("answers.npz")) as answers:
        for number, answer in enumerate(samples.use(dr.load_model(path))):
            np.testing.assert_allclose(answer, answers[f"{path.stem} {number}"], 1e-3, 1e-3)


def test_each_kind_of_model_is_stored_in_the_newest_version():
    newest = [path for path in FILES if path.parent.name == f"model_version_{VERSION}"]
    assert {read_model(path)[0] for path in newest} == set(filter(model_class, dr.__all__))
