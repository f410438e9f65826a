import numpy as np
import pytest

from oocore_kernels import bags as bag_kernels
from oocore_kernels.lda import Settings
from tests.kernel_checks import check_lda as check


@pytest.mark.parametrize("variational", [False, True])
@pytest.mark.parametrize(("topics", "warm"), [(2, False), (37, False), (37, True)])
def test_a_pass_matches_the_reference(device, topics, variational, warm):
    check(device, Settings(topics, variational, 3, 0.0, warm), [0, 1, 11, 0, 8], held_out=topics > 2)


@pytest.mark.parametrize("variational", [False, True])
def test_iterations_stop_on_the_tolerance(device, variational):
    check(device, Settings(5, variational, 100, 0.05, False), [9, 4], learning=variational)


@pytest.mark.parametrize("variational", [False, True])
@pytest.mark.parametrize("topics", [16, 50, 200, 2000])
def test_a_pass_takes_any_size(device, topics, variational):
    check(device, Settings(topics, variational, 6, 0.0, False), list(range(31)))


def test_a_pass_can_look_ahead_of_the_counts(device):
    check(device, Settings(37, False, 2, 0.0, False), [5, 9], look_ahead=True)


def test_repeats_are_counted_and_dropped_words_vanish():
    tokens, mapping = np.int32([2, 1, 2, 0, 1, 1, 2]), np.int32([1, -1, 0])
    indptr, words, counts = bag_kernels.count_words(np.array([0, 4, 4, 6, 7]), tokens, np.zeros(0), mapping, 2)
    assert (indptr.tolist(), words.tolist(), counts.tolist()) == ([0, 2, 2, 2, 3], [0, 1, 0], [2, 1, 1])


def test_held_out_occurrences_depend_only_on_document_word_and_occurrence():
    words, counts = np.tile(np.arange(50, dtype=np.int32), 40), np.tile([1, 3, 0.5, 7, 5000.0], 400)
    whole, tail = np.zeros(2000), np.zeros(500)
    bag_kernels.hold_out(np.arange(40), np.arange(0, 2001, 50), words, counts, 0.2, whole)
    bag_kernels.hold_out(np.arange(30, 40), np.arange(0, 501, 50), words[1500:], counts[1500:], 0.2, tail)
    np.testing.assert_array_equal(tail, whole[1500:])
    assert ((whole >= 0) & (whole <= counts)).all()
    for count in set(counts):
        assert whole[counts == count].mean() / count == pytest.approx(0.2, abs=0.06)
