"""The text of the CUDA kernels: assembling a variant, and reading what it declares."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL = _PACKAGE / "kernels"
KERNEL_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "kernels"
COMPILER_OPTIONS = ("--std=c++17",)

_C_NAMES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}
_DTYPES = {c_name: np.dtype(name) for name, c_name in _C_NAMES.items()}
_DTYPES["unsigned"] = np.dtype(np.uint32)

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)")
_QUALIFIER = re.compile(r"\b(?:const|volatile|__restrict__)\b")
_KERNEL = re.compile(r'extern\s+"C"\s+__global__\s+void\s+(\w+)\s*\(([^)]*)\)')
_TYPEDEF = re.compile(r"\btypedef\s+([\w ]+?)\s+(\w+)\s*;|\busing\s+(\w+)\s*=\s*([\w ]+?)\s*;")


@dataclass(frozen=True)
class Variant:
    """One way to compile `kernels/<stem>.cu`."""

    stem: str
    types: tuple[tuple[str, np.dtype], ...] = ()
    constants: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, stem: str, types: Mapping[str, Any], constants: Mapping[str, int]) -> "Variant":
        return cls(
            stem,
            tuple(sorted((name, np.dtype(dtype)) for name, dtype in types.items())),
            tuple(sorted((name, value.__index__()) for name, value in constants.items())),
        )

    def __str__(self) -> str:
        settings = (f"{name}={value}" for name, value in (*self.types, *self.constants))
        return " ".join((f"{self.stem}.cu", *settings))

    def source(self) -> str:
        lines = [_read("common.cuh")]
        for name, dtype in self.types:
            if dtype.name not in _C_NAMES:
                raise TypeError(f"{self}: kernels have no type for {dtype}.")
            lines.append(f"typedef {_C_NAMES[dtype.name]} {name};")
        lines += [f"#define {name} {value}" for name, value in self.constants]
        return "\n".join([*lines, f'#line 1 "{self.stem}.cu"', _read(f"{self.stem}.cu")])


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype
    is_pointer: bool


def _read(name: str) -> str:
    return (KERNEL_FOLDER / name).read_text(encoding="utf-8")


def signatures(source: str) -> dict[str, tuple[Parameter, ...]]:
    """The parameters of each `extern "C" __global__ void` function."""
    code = _LAUNCH_BOUNDS.sub(" ", _COMMENT.sub(" ", source))
    dtypes = dict(_DTYPES)
    for old, new, new_by_using, old_by_using in _TYPEDEF.findall(code):
        if (old or old_by_using) in dtypes:
            dtypes[new or new_by_using] = dtypes[old or old_by_using]

    def parameter(text: str) -> Parameter:
        *words, name = _QUALIFIER.sub(" ", text).replace("*", " ", 1).split()
        if " ".join(words) not in dtypes or not name.isidentifier():
            raise TypeError(f"The kernel parameter {text.strip()!r} has no NumPy type.")
        return Parameter(name, dtypes[" ".join(words)], "*" in text)

    return {
        name: tuple(parameter(text) for text in parameters.split(",") if text.strip())
        for name, parameters in _KERNEL.findall(code)
    }


def declared_variants(stem: str) -> list[Variant]:
    """Every combination on each line like `// variants: real=float32,float64 K=16`."""
    variants = []
    for line in re.findall(r"^// variants:(.*)$", _read(f"{stem}.cu"), re.MULTILINE) or [""]:
        choices = dict(setting.split("=") for setting in line.split())
        for values in itertools.product(*(text.split(",") for text in choices.values())):
            chosen = dict(zip(choices, values, strict=True))
            types = {name: value for name, value in chosen.items() if value in _C_NAMES}
            constants = {name: int(value) for name, value in chosen.items() if name not in types}
            variants.append(Variant.of(stem, types, constants))
    return variants
