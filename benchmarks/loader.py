"""Shuffled padded batches of 256 documents, beside PyTorch's DataLoader and Hugging Face datasets."""

import os
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import oocore
from benchmarks import corpora
from benchmarks.measuring import THREADS, beside, heading, in_fresh_process, row, scratch

BATCH = 256


def _rows(batches: Iterable) -> int:
    return sum(len(tokens) for tokens in batches)


def _pytorch(indptr: np.ndarray, indices: np.ndarray, folder: Path) -> Iterable:
    import torch

    np.save(folder / "indices.npy", indices)

    class Documents(torch.utils.data.Dataset):
        tokens = np.asarray(np.load(folder / "indices.npy", mmap_mode="c"))

        def __len__(self) -> int:
            return len(indptr) - 1

        def __getitem__(self, index: int) -> torch.Tensor:
            return torch.from_numpy(self.tokens[indptr[index] : indptr[index + 1]])

    def pad(documents: list) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(documents, batch_first=True, padding_value=-1)

    return torch.utils.data.DataLoader(
        Documents(), BATCH, shuffle=True, num_workers=THREADS, collate_fn=pad, persistent_workers=True
    )


def _datasets(indptr: np.ndarray, indices: np.ndarray, folder: Path) -> Iterable:
    """Its docs advise an iterable dataset, with shuffled shards and a buffer, over shuffled indices. Both are tried."""
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    import datasets
    import pyarrow

    datasets.Dataset(
        pyarrow.table({"tokens": pyarrow.ListArray.from_arrays(indptr.astype(np.int32), indices)})
    ).save_to_disk(str(folder / "arrow"))
    stored = datasets.load_from_disk(str(folder / "arrow"))

    def batches(dataset) -> Iterator[np.ndarray]:
        for batch in dataset.with_format("arrow").iter(BATCH):
            column = batch["tokens"].combine_chunks()
            lengths = column.value_lengths().to_numpy()
            padded = np.full((len(lengths), lengths.max()), -1, np.int32)
            padded[np.arange(padded.shape[1]) < lengths[:, None]] = column.flatten().to_numpy()
            yield padded

    return {
        "datasets, iterable with a shuffle buffer": lambda: _rows(
            batches(stored.to_iterable_dataset(64).shuffle(1, buffer_size=10_000))
        ),
        "datasets, shuffled indices": lambda: _rows(batches(stored.shuffle(1, keep_in_memory=True))),
    }


def run() -> Iterator[str]:
    with scratch() as folder:
        corpus = oocore.convert_text(corpora.dictionary(), folder / "corpus")
        [(indptr, indices, _, _)] = oocore.Loader(corpus, kind="csr", batch_size=len(corpus))
        loader, peers = oocore.Loader(corpus, batch_size=BATCH, shuffle=True), _datasets(indptr, indices, folder)
        if find_spec("torch"):
            theirs = _pytorch(indptr, indices, folder)
            _rows(theirs)
            peers["PyTorch DataLoader, two workers"] = lambda: _rows(theirs)
        else:
            yield "PyTorch is not installed, so it is left out. Install it into .venv-bench to add it."
        next(iter(loader))
        yield heading("An epoch of the dictionary corpus", "peer", "peer s", "oocore s", "ratio")
        for name, peer in peers.items():
            ours, other = beside(lambda: _rows(batch.tokens for batch in loader), peer)
            if ours.result != other.result:
                raise SystemExit(f"{name} gave another number of documents.")
            yield row(name, f"{other.seconds:.2f}", f"{ours.seconds:.2f}", f"{other.seconds / ours.seconds:.1f}x")
        yield heading("Peak memory", "corpus", "MB")
        for name, path in [
            ("dictionary", corpus.path),
            ("dictionary x10", oocore.convert_text(corpora.dictionary_x10(), folder / "large").path),
        ]:
            epoch = in_fresh_process(f"for _ in oocore.Loader({path!r}, batch_size={BATCH}, shuffle=True): pass")
            yield row(name, f"{epoch['peak']:.0f}")
