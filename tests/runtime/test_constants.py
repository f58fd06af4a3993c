"""Answers that are remembered for as long as an array's memory lives."""

import numpy as np

from autotune.common import constants


def test_equal_views_share_an_answer_that_goes_with_their_memory():
    asked, before = [], len(constants._answers)

    def total(array, axis):
        asked.append(array.shape)
        return array.sum(axis).tolist()

    whole = np.arange(4.0)
    for _ in range(2):
        square = whole.reshape(2, 2)
        cases = (square, 0), (square, 1), (square.T, 0), (whole[:2], 0), (whole[2:], 0)
        assert [constants.once(total, *case) for case in cases] == [[2, 4], [1, 5], [1, 5], 1, 5]
    assert len(asked) == len(cases)
    del whole, square, cases
    assert len(constants._answers) <= before
