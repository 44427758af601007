from . import ops as ops
from .errors import GpuDrError as GpuDrError
from .errors import GpuDrWarning as GpuDrWarning
from .io.stack import Stack as Stack

__version__: str
