"""What all models have in common as scikit-learn estimators."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from functools import cached_property, partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from oocore.cluster.session import Session
from oocore.corpus.core import Corpus
from oocore.errors import MissingFileError, NotFittedError, OocoreError, OptionError, redacted, warn
from oocore.models.inference import Inference
from oocore.options import PathLike, Training, values
from oocore.pages import notebook_view
from oocore.store.arrays import StoredArray
from oocore.store.location import Location
from oocore.store.root import Store
from oocore.store.staging import NewStore, new_store
from oocore.store.strings import TEXT
from oocore.training.devices import CpuOnly, KernelSettings
from oocore.training.identity import Identity, Input, Options
from oocore.training.run import Run, Trained, open_run
from oocore_kernels.arrays import Array

_PROVENANCE = ("model", "corpus", "options", "inputs", "picked")
"""These attributes of a store say how its model was made. oocore 0.1.0 wrote no `inputs`."""


def _plain(value: Any) -> Any:
    """An option's value as JSON has it."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | os.PathLike):
        return redacted(os.fspath(value))
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Collection) and not hasattr(value, "vectors"):
        return sorted(map(str, value))
    return f"<{type(value).__name__}>"


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Training, ABC):
    """A subclass's `fit` trains an `Algorithm` within `_open_run`, and passes the result to `_take_run`."""

    _FORMAT: ClassVar[str]
    """This is the name of the model's entry in `oocore.kinds`."""
    _OPTIONS: ClassVar[type]
    """This dataclass has the options that decide the model."""

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.words_: list[str]
            self.word_counts_: Array
            self.history_: list[dict[str, float]]
            self.device_: str
            self.tokenizer_: dict[str, Any] | None
            self._provenance: dict[str, Any]

    else:

        def __getattr__(self, name: str) -> Any:
            if (
                "history_" not in vars(self)
                and not name.startswith("__")
                and (name.endswith("_") or name.startswith("_"))
            ):
                raise NotFittedError(f"This {type(self).__name__} is not trained yet. Call fit, or oocore.load_model.")
            return super().__getattribute__(name)

    def __repr__(self) -> str:
        changed = (option.name for option in fields(self) if getattr(self, option.name) is not option.default)
        shown = [
            name for name in changed if name != "storage_options" and getattr(self, name) != getattr(type(self), name)
        ]
        return redacted(f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})")

    def _repr_html_(self) -> str:
        if not self.__sklearn_is_fitted__():
            return notebook_view(repr(self), {"state": "not trained"})
        first, last = (self.history_[epoch]["loss"] for epoch in (0, -1))
        losses = f"{first:.4f} to {last:.4f}, in {len(self.history_)} epochs on {self.device_}"
        return notebook_view(repr(self), {"words": len(self.words_), "loss": losses} | self._glimpse())

    def _glimpse(self) -> dict[str, str]:
        """A few lines of what was learned, for a notebook."""
        return {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return values(self, type(self))

    def set_params(self, **params: Any) -> Self:
        if unknown := set(params) - set(self.get_params()):
            raise OptionError(f"{type(self).__name__} has no option {min(unknown)!r}.")
        vars(self).update(params)
        return self

    def __sklearn_clone__(self) -> Self:
        """An untrained estimator with the same options. It shares the client, and a pretrained model stays trained."""
        return type(self)(**self.get_params())

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may outlive the cluster, so it has no client."""
        return vars(self) | {"client": None}

    def __copy__(self) -> Self:
        return self._with_state(vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._with_state(copy.deepcopy(self.__getstate__(), memo) | {"client": self.client})

    def _with_state(self, state: dict[str, Any]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(state)
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "history_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(False), TransformerTags([]), input_tags=InputTags(sparse=True, positive_only=True))

    @abstractmethod
    def fit(self, X: Any, y: Any = None) -> Self: ...

    def transform(self, X: Any) -> Any:
        """A row for each document of a corpus, as a Dask array: its topics, or the mean of its words' vectors."""
        return self._inference(self._corpus(X)).lazy()

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).transform(X)

    def infer(self, X: Any, path: PathLike, *, force: bool = False) -> None:
        """Write those rows, with the documents' ids and token counts, to a .zarr, .parquet or .csv path."""
        self._inference(self._corpus(X)).write(Location.of(path, self.storage_options), self, force)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model as a Zarr store, which `oocore.load_model` reads."""
        with new_store(Location.of(path, self.storage_options), self._FORMAT, force) as new:
            self._save_into(new)

    def _save_into(self, new: NewStore) -> None:
        arrays = {"words": np.array(self.words_, TEXT), "word_counts": self.word_counts_} | self._arrays()
        learned = {"history": self.history_, "device": self.device_, "tokenizer": self.tokenizer_}
        new.commit(new.draft.write(arrays), self._provenance | learned)

    @classmethod
    def _load(cls, store: Store) -> Self:
        attributes = store.attributes
        model = cls(**attributes["options"], storage_options=store.location.options or None)
        model.words_ = store.arrays["words"].read_whole().tolist()
        model.word_counts_ = store.arrays["word_counts"].read_whole()
        model._provenance = {name: attributes[name] for name in _PROVENANCE if name in attributes}
        model.history_, model.device_ = attributes["history"], attributes["device"]
        model.tokenizer_ = attributes["tokenizer"]
        model._take_arrays(store.arrays)
        return model

    @abstractmethod
    def _inference(self, corpus: Corpus) -> Inference:
        """How the model gives each of the corpus's documents a row of numbers."""

    @abstractmethod
    def _arrays(self) -> dict[str, Array | StoredArray]:
        """The arrays to save, beside `words` and `word_counts`."""

    @abstractmethod
    def _take_arrays(self, arrays: dict[str, StoredArray]) -> None:
        """Take back what `_arrays` saved."""

    def _corpus(self, source: Any) -> Corpus:
        if isinstance(source, str | os.PathLike):
            return Corpus(Location.of(source, self.storage_options))
        if not isinstance(source, Corpus):
            raise OocoreError(f"Expected a corpus, not {type(source).__name__}. oocore.convert_documents makes one.")
        return source

    def _kernel_settings(self) -> KernelSettings | CpuOnly:
        """The settings with which a card's self-test must run this model's kernels."""
        return CpuOnly(f"{type(self).__name__} has no CUDA kernel")

    def _meaning(self, corpus: Corpus, options: Options) -> Options:
        """The values that some options stand for. This is `Identity.meaning`."""
        return {}

    def _read_inputs(self, corpus: Corpus) -> list[Input]:
        """Read the inputs that `fit` would pass to `_open_run`."""
        return []

    def _plain_options(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in values(self, self._OPTIONS).items()}

    def _identity(self, corpus: Corpus, inputs: Sequence[Input]) -> Identity:
        origin = {
            "fingerprint": corpus.fingerprint,
            "path": ascii(corpus._store.location.public)[1:-1],
            "words": corpus.n_words,
        }
        return Identity(self._FORMAT, origin, self._plain_options(), partial(self._meaning, corpus), inputs)

    def _open_run(self, session: Session, corpus: Corpus, inputs: Sequence[Input] = ()) -> AbstractContextManager[Run]:
        return open_run(session, corpus._store, self, self._identity(corpus, inputs), self._kernel_settings())

    def _take_run(self, trained: Trained, corpus: Corpus) -> None:
        """Forget any earlier fit, and keep what all models record of theirs."""
        for name in vars(self).keys() - self.get_params().keys():
            if name.endswith("_") or isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)
        self._provenance, self.history_ = trained.provenance, trained.history
        self.device_, self.tokenizer_ = trained.device, corpus.tokenizer

    def _check_same_run(self, store: Store, corpus: Corpus) -> None:
        """Raise unless a saved model is from the run that `fit` would make on this corpus."""
        try:
            inputs, unreadable = self._read_inputs(corpus), None
        except MissingFileError as error:  # A finished model does not need its inputs, so they may have been removed.
            inputs, unreadable = [], error
        # A model may have replaced the very one that it started from.
        inputs = [source for source in inputs if not self._names(source.options[0], store.location)]
        self._identity(corpus, inputs).check(store, store.location)
        if unreadable:
            warn(f"{store.location} has these options, but what they name cannot be compared. {unreadable}")

    def _names(self, option: str, location: Location) -> bool:
        value = getattr(self, option)
        return isinstance(value, str | os.PathLike) and Location.of(value) == location
