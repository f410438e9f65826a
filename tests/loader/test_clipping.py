import numpy as np
import pytest

from oocore import OocoreError, clip_gradients


@pytest.mark.parametrize(
    ("by", "expected"),
    [("value", [[3, -4], [6.5]]), ("norm", [[3, -4], [6.5]]), ("global_norm", [[1.5, -2], [6]])],
)
@pytest.mark.parametrize("in_place", [False, True])
def test_each_kind_of_clipping(by, expected, in_place):
    gradients = [np.float32([3, -4]), np.float32([12])]
    clipped = clip_gradients(gradients, 6.5, by=by, in_place=in_place)
    assert ([array.tolist() for array in clipped], clipped[0].dtype) == (expected, np.float32)
    assert gradients[1][0] == (expected[1][0] if in_place else 12)


def test_norm_keeps_the_direction_where_value_does_not_and_structures_are_kept():
    assert clip_gradients({"w": np.array([30.0, 40])}, 5, by="norm")["w"].tolist() == [3, 4]
    assert clip_gradients(np.array([30.0, -40, 1]), 5, by="value").tolist() == [5, -5, 1]
    huge, zero = clip_gradients((np.float32([3e37, 4e37]), np.zeros(0)), 1)
    assert (huge.tolist(), zero.size) == (pytest.approx([0.6, 0.8]), 0)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_input_is_refused_before_anything_changes(bad):
    gradients = {"a": np.array([9.0]), "b": np.array([bad])}
    with pytest.raises(OocoreError, match="'b' has a NaN"):
        clip_gradients(gradients, 1, by="value", in_place=True)
    assert gradients["a"][0] == 9
