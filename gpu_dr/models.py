"""What every fitted model shares, and the one list of the methods."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import gpu_dr
from gpu_dr.errors import InputError


class Method(NamedTuple):
    """A public class, its name in text, and the commands that offer it."""

    name: str
    title: str
    commands: tuple[str, ...] = ("embed", "compare")


METHODS = {
    "pod": Method("POD", "POD", ("embed", "compare", "modes")),
    "mds": Method("MDS", "MDS"),
    "kpca": Method("KernelPCA", "Kernel PCA"),
    "isomap": Method("Isomap", "Isomap"),
    "lle": Method("LLE", "LLE"),
    "spod": Method("SPOD", "SPOD", ("modes",)),
    "dmd": Method("DMD", "DMD", ("modes",)),
    "mpod": Method("MultiscalePOD", "Multiscale POD", ("modes",)),
    "fpod": Method("FilteredPOD", "Filtered POD", ("modes",)),
}


def methods_of(command: str) -> list[str]:
    return [short for short, method in METHODS.items() if command in method.commands]


def method_named(short: str, command: str = "embed") -> Any:
    if short.lower() not in (offered := methods_of(command)):
        raise InputError(f"There is no method {short!r}. Choose from {', '.join(offered)}.")
    return getattr(gpu_dr, METHODS[short.lower()].name)


class Model(ABC):
    """Something that is fitted to data, and can be saved.

    As in scikit-learn, the constructor only stores the settings, `fit` returns the model, what it
    learned ends in an underscore, and `clone` gives an unfitted copy. A pickle lasts for one
    version of gpu_dr; `save` is the lasting form.
    """

    device: str
    memory_limit: float | None
    _input_files: Sequence[Path] = ()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, by the names that the constructor takes."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        """Change settings for the next `fit`.

        Raises:
            InputError: If the constructor has no such setting.
        """
        if unknown := settings.keys() - self.get_params():
            raise InputError(f"{type(self).__name__} has no setting {min(unknown)!r}.")
        vars(self).update(settings)
        return self

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write an HDF5 file from which `load_model` restores the model, needing no other file.

        Args:
            path: The file, by custom with the suffix .h5.
            overwrite: Whether to replace an earlier file. An input is never replaced.

        Raises:
            OutputError: If the file exists, or its disk is full.
        """
        from gpu_dr.io.stored.model_file import write_model

        self._check_fitted()
        kind, state = type(self).__name__, self._state()
        write_model(path, kind, state, overwrite=overwrite, inputs=self._input_files)

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The model of a file. Raises `ValueError` unless `save` could have made the state."""

    @abstractmethod
    def _state(self) -> dict[str, Any]: ...

    @abstractmethod
    def __sklearn_is_fitted__(self) -> bool: ...

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(f"This {type(self).__name__} is not fitted yet. Call fit first.")


def model_class(kind: str) -> type[Model] | None:
    """Any public class of models can be stored, under its name."""
    found = getattr(gpu_dr, kind) if kind in vars(gpu_dr)["__all__"] else None
    is_model = isinstance(found, type) and issubclass(found, Model)
    return found if is_model and not inspect.isabstract(found) else None


def load_model(
    path: str | os.PathLike[str],
    *,
    kind: str | None = None,
    device: str = "auto",
    memory_limit: float | None = None,
) -> Any:
    """Open the model that `save` wrote. That runs no code from the file and reads no other file.

    Args:
        path: The model file. Each of its checksums is verified.
        kind: The name of the class that is expected, such as "Background". Any other is refused.
        device: Where the model is to compute: "auto", "cpu" or "cuda".
        memory_limit: The model's budget in bytes. By default 80% of the free memory.

    Returns:
        The fitted model, of the class that saved it.

    Raises:
        InputError: If the file is damaged, holds something else, or is of a later version.

    Examples:
        >>> dr.POD(2).fit(dr.transient_wake(50)).save("pod.h5")
        >>> dr.load_model("pod.h5").modes_.shape
        (2, 2, 30, 71)
    """
    from gpu_dr.io.stored.model_file import read_model

    stored, state = read_model(path)
    if (found := model_class(stored)) is None:
        raise InputError(f"{path} holds a model of unknown kind {stored[:40]!r}. Upgrade gpu_dr.")
    if kind not in (None, stored):
        raise InputError(f"{path} holds a {stored} model, where a {kind} is needed.")
    try:
        model = found.from_state(state)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = ascii(str(error))[1:-1][:200]
        raise InputError(
            f"{path} is damaged: it holds no valid {stored} ({cause}). Save the model again."
        ) from error
    model.device, model.memory_limit = device, memory_limit
    return model
