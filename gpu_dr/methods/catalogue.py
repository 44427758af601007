"""The methods by their short names."""

from gpu_dr.errors import InputError
from gpu_dr.methods.base import Reduction
from gpu_dr.methods.isomap import Isomap
from gpu_dr.methods.kernel_pca import KernelPCA
from gpu_dr.methods.lle import LLE
from gpu_dr.methods.mds import MDS
from gpu_dr.methods.pod import POD

METHODS: dict[str, type[Reduction]] = {
    "pod": POD,
    "mds": MDS,
    "kpca": KernelPCA,
    "isomap": Isomap,
    "lle": LLE,
}


def method_named(name: str) -> type[Reduction]:
    if name.lower() not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name.lower()]
