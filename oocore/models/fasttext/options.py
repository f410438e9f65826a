"""FastText's options."""

from dataclasses import dataclass

from oocore.models.word2vec.options import Word2VecOptions
from oocore.options import option


@dataclass(kw_only=True, eq=False)
class FastTextOptions(Word2VecOptions):
    min_n: int = option(3, "Characters in the shortest n-gram.", int, least=1, most=100)
    max_n: int = option(6, "Characters in the longest n-gram; 0 has none.", int, most=100)
    buckets: int = option(2_000_000, "Hash n-grams to this many rows. Only those in use take memory.", int, most=2**30)
