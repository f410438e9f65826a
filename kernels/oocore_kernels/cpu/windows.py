"""Subsamples a batch of tokens, and groups those that stay into windows of one centre or a pair."""

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.draws import draw_radius
from oocore_kernels.pointers import Pointer, advance, pointer
from oocore_kernels.word2vec import SEGMENT, Batch, Settings

# A window is a row of these: the index of its first centre among the kept tokens, the number of centres, the first
# one's offset in the batch, the radius, and the range of kept tokens within it.
CENTRE, CENTRES, OFFSET, RADIUS, LOW, HIGH = range(6)


def choose_windows(keep: Array, settings: Settings, batch: Batch) -> tuple[Array, Array]:
    """The kept words, with room to read a window past their end, and the windows."""
    kept = np.zeros(len(batch.words) + settings.window + 2, np.int32)
    windows = np.empty((len(batch.words) + 1, 6), np.int32)
    return kept, windows[: _choose_windows(keep, settings, batch, kept, windows)]


@inline
def window_at(windows: Array, index: int) -> Pointer:
    return advance(pointer(windows), 6 * index)


@kernel
def _choose_windows(keep: Array, settings: Settings, batch: Batch, kept: Array, windows: Array) -> int:
    tokens, count = 0, 0
    for document in range(len(batch.indptr) - 1):
        first_token, first_window, stop = tokens, count, batch.indptr[document + 1]
        for segment in range(batch.indptr[document], stop, SEGMENT):
            joins = 0  # 1 if the last window has room for a second centre
            for offset in range(segment, min(segment + SEGMENT, stop)):
                # Write always and advance only if the token stays, because a branch here could not be predicted.
                word, window = pointer(batch.words)[offset], window_at(windows, count)
                radius = draw_radius(batch.window_key, batch.position + offset, pointer(keep)[word], settings.window)
                pointer(kept)[tokens], window[CENTRE], window[OFFSET], window[RADIUS] = word, tokens, offset, radius
                stays = int(radius > 0)
                tokens += stays
                count += stays & (1 - joins)
                joins ^= stays & settings.paired
        window_at(windows, count)[CENTRE] = tokens
        for index in range(first_window, count):
            window, following = window_at(windows, index), window_at(windows, index + 1)[CENTRE]
            window[CENTRES] = following - window[CENTRE]
            window[LOW] = max(first_token, window[CENTRE] - window[RADIUS])
            window[HIGH] = min(tokens, following + window[RADIUS])
    return count
