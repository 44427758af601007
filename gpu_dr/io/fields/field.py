"""One vector field, as every reader of this package returns it."""

from dataclasses import dataclass

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.stack import Metadata


class NotAFieldError(InputError):
    """The file is something other than a vector field, such as a log."""


@dataclass
class Field:
    """`values` is (components, ny, nx), with x and y rising and NaN for invalid vectors."""

    values: np.ndarray
    metadata: Metadata
