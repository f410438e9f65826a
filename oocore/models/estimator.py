"""What Word2Vec and LDA have in common as scikit-learn estimators."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from oocore.cluster.session import Cluster
from oocore.corpus.core import Corpus
from oocore.errors import NotFittedError, OocoreError, OptionError
from oocore.models.checkpoints import Checkpoints
from oocore.models.devices import KernelSettings, choose_device, recruit
from oocore.models.inference import Inference
from oocore.models.training import Job, Run
from oocore.options import PathLike, Training, values
from oocore.pages import notebook_view
from oocore.store.arrays import StoredArray
from oocore.store.location import Location
from oocore.store.root import Store
from oocore.store.spill import TEXT
from oocore.store.staging import NewStore, new_store
from oocore_kernels.arrays import Array


def _plain(value: Any) -> Any:
    """An option's value as JSON has it."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.bool_ | Real):
        return (
            bool(value) if isinstance(value, np.bool_) else int(value) if isinstance(value, Integral) else float(value)
        )
    return (
        sorted(map(str, value))
        if isinstance(value, Collection) and not hasattr(value, "vectors")
        else f"<{type(value).__name__}>"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Training, ABC):
    _FORMAT: ClassVar[str]
    _OPTIONS: ClassVar[type]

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
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def _repr_html_(self) -> str:
        if not self.__sklearn_is_fitted__():
            return notebook_view(repr(self), {"state": "not trained"})
        first, last = (self.history_[epoch]["loss"] for epoch in (0, -1))
        losses = f"{first:.4f} to {last:.4f}, in {len(self.history_)} epochs on {self.device_}"
        return notebook_view(repr(self), {"words": len(self.words_), "loss": losses} | self._glimpse())

    @abstractmethod
    def _glimpse(self) -> dict[str, str]:
        """A few lines of what was learned."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return values(self, type(self))

    def set_params(self, **params: Any) -> Self:
        if unknown := set(params) - set(self.get_params()):
            raise OptionError(f"{type(self).__name__} has no option {min(unknown)!r}.")
        vars(self).update(params)
        return self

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
        model.words_, model.word_counts_ = (
            store.arrays["words"].read_whole().tolist(),
            store.arrays["word_counts"].read_whole(),
        )
        model._provenance = {name: attributes[name] for name in ("model", "corpus", "options", "picked")}
        model.history_, model.device_, model.tokenizer_ = (
            attributes[name] for name in ("history", "device", "tokenizer")
        )
        model._take_arrays(store.arrays)
        return model

    @abstractmethod
    def _inference(self, corpus: Corpus) -> Inference: ...

    @abstractmethod
    def _arrays(self) -> dict[str, Array | StoredArray]: ...

    @abstractmethod
    def _take_arrays(self, arrays: dict[str, StoredArray]) -> None: ...

    def _corpus(self, source: Any) -> Corpus:
        if isinstance(source, str | os.PathLike):
            return Corpus(Location.of(source, self.storage_options))
        if not isinstance(source, Corpus):
            raise OocoreError(f"Expected a corpus, not {type(source).__name__}. oocore.convert_documents makes one.")
        return source

    def _identity(self, corpus: Corpus) -> dict[str, Any]:
        """What decides the model, and so must be the same when a run resumes."""
        options = {name: _plain(value) for name, value in values(self, self._OPTIONS).items()}
        origin = {"fingerprint": corpus.fingerprint, "path": ascii(corpus.path)[1:-1], "words": corpus.n_words}
        return {"model": self._FORMAT, "corpus": origin, "options": options}

    @contextmanager
    def _prepared(
        self, cluster: Cluster, corpus: Corpus, settings: KernelSettings, beyond_cuda: str | None = None
    ) -> Iterator[tuple[Checkpoints, str]]:
        """The run's folder, and its device. The folder is removed if the run fails before it holds anything."""
        checkpoints = Checkpoints(self, self._identity(corpus))
        cluster.check_visible(corpus._store.location)
        device = choose_device(cluster, self.device, settings, beyond_cuda)
        try:
            checkpoints.open()
            cluster.check_visible(checkpoints.label, "Pass checkpoint= a folder that they all share.")
            yield checkpoints, device
        except BaseException:
            if checkpoints.latest is None:
                cluster.close()
                checkpoints.discard()
            raise

    def _train(
        self, cluster: Cluster, corpus: Corpus, job: Job, checkpoints: Checkpoints, device: str
    ) -> dict[str, Array]:
        run = Run(cluster, job, checkpoints, self.checkpoint_every)
        result = run.train(lambda: recruit(cluster, device))
        for name in [name for name in vars(self) if name.endswith("_") or name == "wv"]:
            delattr(self, name)
        self._provenance = self._identity(corpus) | {"picked": checkpoints.picked}
        self.history_, self.device_, self.tokenizer_ = run.position.history, device, corpus.tokenizer
        return result
