from . import ops as ops
from .api.load import load as load
from .api.models import load_model as load_model
from .api.profiling import Profile as Profile
from .api.profiling import profile as profile
from .errors import GpuDrError as GpuDrError
from .errors import GpuDrWarning as GpuDrWarning
from .io.distributed import distribute as distribute
from .io.stack import Stack as Stack
from .methods.decoders.local import NeighborDecoder as NeighborDecoder
from .methods.decoders.local import TaylorDecoder as TaylorDecoder
from .methods.decoders.ridge import KernelRidgeDecoder as KernelRidgeDecoder
from .methods.decoders.ridge import LinearDecoder as LinearDecoder
from .methods.isomap import Isomap as Isomap
from .methods.kernel_pca import KernelPCA as KernelPCA
from .methods.lle import LLE as LLE
from .methods.mds import MDS as MDS
from .methods.metrics import reconstruction_error as reconstruction_error
from .methods.metrics import residual_variance as residual_variance
from .methods.pod import POD as POD
from .regimes.classifier import RegimeClassifier as RegimeClassifier
from .workflows.background import Background as Background
from .workflows.background import remove_background as remove_background
from .workflows.compression import compress as compress

__version__: str
