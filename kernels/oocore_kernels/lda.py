"""What the LDA kernels of both devices take.

The algorithm, for each document, with gamma its topic counts plus alpha:

- Its topic weights are gamma itself (`em`) or exp(digamma(gamma)) (`vb`), to any scale.
- An iteration shares each entry's count among the topics, in proportion to the document's weight times the word's,
  and sums the shares into a new gamma. Iterations stop when the tokens that changed topic are few enough.
- With the last weights, each entry adds its shares to the statistics, and its log probability to the loss.
- `em` first discounts each share by what the entry itself has put into the document's and the word's counts. Without
  that, a rare word keeps voting for whichever topic it started in. A share q becomes
  q / (1 + DISCOUNT * (q / gamma + count * q / word's count in the topic)), and the shares are normalised again.
"""

from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import Array, as_table, table
from oocore_kernels.bags import token_counts

FLOOR = 1e-15
"""The least weight, as a share of the greatest. The product of two is still a normal float32, so no dot is zero."""

DISCOUNT = 2.0
"""At 1, the discount is leave-one-out to first order. Normalising again gives part of it back, which 2 makes up for."""

LEAST_MEAN = 1e-20
"""The least p(word | topic). Times FLOOR, still a normal float32."""

MOMENTUM, SOFTNESS = 0.85, 0.3
"""Looking ahead multiplies a count by ((count + s) / (previous count + s)) ** MOMENTUM, with s = SOFTNESS * eta, and
then restores each word's total. It is a ratio, so no count turns negative, and s damps the ratio of tiny counts."""

NOTHING_HELD = np.zeros(0, np.float32)


class State(NamedTuple):
    counts: Array  # (words, padded topics) float32
    previous: Array  # the counts before the last update; no rows if nothing looks ahead
    tally: Array  # float64: the statistics since the last update; no rows if nothing learns


class PartialSums(NamedTuple):
    """What one thread's pass has learned, but has not yet handed on.

    Float32 sums depend on where they are interrupted. So a pass can stop without a flush, and go on from these.
    """

    statistics: Array  # (words, padded topics) float32
    terms: Array  # (words,) int64: the number of terms in each row's sum
    evidence: Array  # (topics + 1,) float64: the sums from which alpha is learned

    @classmethod
    def zeros(cls, words: int, topics: int) -> "PartialSums":
        return cls(table(words, topics), np.zeros(words, np.int64), np.zeros(topics + 1))


class Settings(NamedTuple):
    topics: int
    variational: bool
    iterations: int = 1
    tolerance: float = 0.0  # the share of a document's tokens that may still be changing topic
    warm: bool = False  # start from the gamma given, rather than from equal weights


class Topics(NamedTuple):
    weights: Array  # (words, padded topics) float32, to any scale within a row
    means: Array  # (words, padded topics) float32: p(word | topic). For `em`, the same array as `weights`
    alpha: Array  # (padded topics,) float32
    scale: Array  # (padded topics,) float32: 1 / each topic's count, priors included


class Bags(NamedTuple):
    indptr: Array  # (documents + 1,) int64
    words: Array  # (entries,) int32
    counts: Array  # (entries,) float32: the occurrences to learn from
    held: Array  # (entries,) float32: the occurrences that are only scored; empty if there are none

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def tokens(self) -> tuple[float, float]:
        """The sum of the counts, and that of the held-out counts."""
        return float(self.counts.sum(dtype=np.float64)), float(self.held.sum(dtype=np.float64))

    def whole(self) -> "Bags":
        """The same documents with nothing held out."""
        return self._replace(counts=self.counts + self.held, held=NOTHING_HELD) if len(self.held) else self

    def whole_lengths(self) -> Array:
        """Each document's tokens, those held out included."""
        return token_counts(self.indptr, self.whole().counts)


def topic_vectors(alpha: Array, totals: Array) -> Array:
    """Three padded rows: `Topics.alpha`, `Topics.scale`, and the topics' totals."""
    return as_table(np.stack([alpha, 1 / totals[: len(alpha)], totals[: len(alpha)]]))
