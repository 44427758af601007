"""What the methods share that keep their training data and decode through a decoder."""

import copy
import time
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import spans
from gpu_dr.data.planner import read_whole
from gpu_dr.data.source import ArraySource, Source
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.stored.state_check import require
from gpu_dr.methods import checks, stored_form
from gpu_dr.methods.base import Decoding, Reduction
from gpu_dr.methods.compact import CompactModel
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.decoders.selection import DECODERS, Synthesis, candidates_for, choose_decoder
from gpu_dr.methods.on_workers import DecodingAnywhere, Travelling, encode_on_workers
from gpu_dr.ops.distances.snapshots import is_wide
from gpu_dr.ops.products.large_gram import resident_rows
from gpu_dr.ops.snapshots.view import Snapshots


class Unchanged:
    """A check that a stack still holds what it held when the check was made."""

    def __init__(self, stack: Stack) -> None:
        self.source, self.fingerprint = stack.source, stack.source.fingerprint()
        self._due = 0.0

    def verify(self, now: bool = True) -> None:
        """Unless `now`, check only so often that it takes a tenth of the time."""
        if not now and time.time() < self._due:
            return
        start = time.time()
        try:
            same = self.source.fingerprint() == self.fingerprint
        except FileNotFoundError:
            same = False
        if not same:
            raise InputError(
                "The training data has changed since fit, and this model refers to it. "
                "Fit again; to reuse an array or move files, fit on a copy or save the model first."
            )
        self._due = time.time() + 10 * (time.time() - start)


class ManifoldReduction(Reduction):
    decoder: str | Decoder
    _FORM = stored_form.MANIFOLD
    _encodes_by_mixing = False  # the coordinates of a snapshot's neighbours
    _training: Stack
    _settled: dict[str, Decoder]  # by the repr of the decoder that was asked for
    _cache: dict[str, Any]  # whatever can be rebuilt, and so is neither pickled nor saved

    @property
    def decoder_(self) -> Decoder:
        """The decoder with its settings chosen. The first use fits it."""
        asked = repr(self.decoder)
        if self._cache.get("asked") != asked:
            data, z = self._data(), self._coordinates
            with stage("fit decoder"):
                settled = self._settled.get(asked) or choose_decoder(self._candidates(), z, data)
                self._settled = {asked: clone(settled)}
                synthesis = Synthesis(clone(settled).fit(z, data.device), data, self._unchanged)
            self._cache |= {"asked": asked, "synthesis": synthesis}
        return self._cache["synthesis"].decoder

    def compact(self, n_modes: int | None = None) -> CompactModel:
        """A model that encodes, decodes and saves without the training snapshots.

        It holds `n_modes` POD modes: by default the fewest with which its error on held-out blocks
        of time is that of this model.
        """
        check_is_fitted(self)
        self._unchanged.verify()
        return CompactModel.of(self, self._training, n_modes)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        if not isinstance(model.decoder, str):
            model.decoder = _decoder_from(model.decoder)
        model._check_settings(model._training)
        settled = _decoder_from(state["decoder"])
        require(settled.is_settled, "decoder")
        model._remember_training(model._training)
        model._settled = {repr(model.decoder): settled}
        return model

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_cache": {}} if "_cache" in state else state

    @abstractmethod
    def _embed(self, data: Snapshots) -> None: ...

    def _candidates(self) -> list[Decoder]:
        return candidates_for(self.decoder, self.n_components)

    def _check_settings(self, stack: Stack) -> None:
        checks.component_count(self.n_components, stack, len(stack) - 1)
        for candidate in self._candidates():
            candidate.check()

    def _remember_training(self, stack: Stack) -> None:
        self._training, self._unchanged = stack, Unchanged(stack)
        self._cache, self._settled = {}, {}

    def _training_source(self) -> Source:
        return self._training.source

    def _fit(self, data: Snapshots) -> None:
        self._embed(data)
        data.release_gram()
        self._cache |= {"data": data, "cluster": self._training.cluster}

    def _data(self) -> Snapshots:
        device = self._device()
        given = self._cache.get("data")
        if given is not None and given.shared:  # its owner vouches for the data
            return given
        if given is not None and (
            given.device.name != device.name or self._cache["cluster"] is not self._training.cluster
        ):
            self._cache = {}
        self._unchanged.verify()
        if "data" not in self._cache:
            self._cache["data"] = Snapshots.in_space(
                self._training,
                device,
                self._space,
                self._precision,
                _refuse_unknown_gaps,
                fitted=True,
            )
            self._cache["cluster"] = self._training.cluster
            self._cache["data"].cache_for_passes()
        return self._cache["data"]

    def _mean(self) -> np.ndarray:
        return self._data().mean + self._space.reference

    def _bytes_to_travel(self) -> int:
        return self._training.nbytes

    def _encode(self, stack: Stack, notes: list[str]) -> np.ndarray:
        if stack.cluster is not None and stack.cluster.each_can_hold(self._bytes_to_travel()):
            self._unchanged.verify()
            return encode_on_workers(self, stack, self._device(stack), notes)
        data, results = self._data(), []
        data.check()
        held = stack.cluster is not None or not is_wide(data)
        row_bytes = self._bytes_a_query() + held * data.p * stack.dtype.itemsize
        rows = resident_rows(stack)
        for part in spans(len(stack), data.device.spare // (4 * row_bytes)):
            block = stack[part]
            if rows is not None or held:
                whole = read_whole(block, data.device) if rows is None else rows[part]
                block = Stack(ArraySource(whole.reshape(block.shape)), stack.metadata)
            queries = self._in_space(block, data.device)
            queries.cache_for_passes()
            results.append(self._encode_measured(queries, notes))
        return np.concatenate(results)

    def _narrow(self, columns: np.ndarray, whole: Self) -> None:
        """Its decoder is fitted on those coordinates, once for each choice of them."""
        self.n_components = len(columns)
        shared = {"data": whole._data(), "cluster": self._training.cluster}
        self._cache, self._settled = whole._cache.setdefault(str(columns.tolist()), (shared, {}))

    def _patterns(self) -> np.ndarray:
        z = self._coordinates - self._coordinates.mean(axis=0)
        return to_host(self._data().combine(z.T / (z * z).sum(axis=0)[:, None]))

    def _bytes_a_query(self) -> int:
        return 2**12

    def _decoding(self, n_rows: int) -> Decoding:
        here = self._synthesis(n_rows)
        return DecodingAnywhere(Travelling(copy.copy(self)), n_rows, here)

    def _synthesis(self, n_rows: int) -> Decoding:
        self._data()
        self.decoder_  # noqa: B018  (fits it)
        return self._cache["synthesis"].prepared_for(n_rows)

    def _state(self) -> dict[str, Any]:
        self._unchanged.verify()
        state = super()._state() | {"decoder": _described(self.decoder_)}
        if isinstance(self.decoder, Decoder):
            state["settings"]["decoder"] = _described(self.decoder)
        return state


def _refuse_unknown_gaps() -> np.ndarray:
    raise InputError("The model is damaged: its training data has gaps that it knows nothing of.")


def _described(decoder: Decoder) -> dict[str, Any]:
    return {"kind": decoder.name, "settings": decoder.get_params()}


def _decoder_from(description: Any) -> Decoder:
    decoder = DECODERS[description["kind"]](**description["settings"])
    decoder.check()
    return decoder
