"""What word2vec's kernel is given, besides the kept tokens."""

from typing import NamedTuple

from oocore_kernels.cuda.pointers import Float, Floats, Int, Ints, Key, Long, Longs, Unsigneds


class Table(NamedTuple):
    values: Floats
    damping: Floats  # a factor for each row


class Noise(NamedTuple):
    alias_table: Unsigneds
    words: Int
    key: Key
    position: Long  # of the batch's first token, in the corpus
    tiles_before: Long


class Tree(NamedTuple):
    starts: Longs
    paths: Ints
    tops: (
        Unsigneds  # For each word, a bit for each top node on its path; 16 bits higher, for those that it leaves high.
    )


class Rates(NamedTuple):
    first: Float
    slope: Float  # from one token to the next


class Job(NamedTuple):
    inputs: Table
    outputs: Table
    noise: Noise
    tree: Tree
    rates: Rates
