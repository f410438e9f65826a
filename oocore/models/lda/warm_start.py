"""Keeping documents' weights from one epoch to the next, in a file for each partition."""

from typing import NamedTuple

import numpy as np

from oocore.store import spill
from oocore.store.corpus import Partition
from oocore.store.location import Location
from oocore_kernels.arrays import Array, as_table, table

_PREFIX = "weights-"


class WarmWeights(NamedTuple):
    """Each epoch writes a folder of its own, so that an epoch that is repeated starts from the same weights."""

    folder: Location
    topics: int

    def before(self, epoch: int, partition: Partition) -> Array:
        """A padded table of the weights that the previous epoch left. Before the first, they are zeros."""
        documents = partition.stop_document - partition.first_document
        if epoch == 0:
            return table(documents, self.topics)
        file = self.folder / f"{_PREFIX}{epoch - 1}" / str(partition.number)
        return as_table(spill.get(file, np.float32, 0, documents * self.topics).reshape(-1, self.topics))

    def keep(self, epoch: int, partition: Partition, gamma: Array) -> None:
        spill.put((self.folder / f"{_PREFIX}{epoch}").make_folder() / str(partition.number), gamma[:, : self.topics])

    def remove_before(self, epoch: int) -> None:
        for name in self.folder.names():
            if (number := name.removeprefix(_PREFIX)) != name and number.isdecimal() and int(number) < epoch:
                (self.folder / name).remove()
