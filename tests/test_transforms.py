import numpy as np
import pytest
from hypothesis import given, settings

from ridgedist import InputError
from ridgedist.spectrum import decompose, signs
from ridgedist.transforms import (
    MAX_ORDER,
    difference,
    difference_transposed,
    difference_weights,
    optimal_weights,
    subspace,
)
from tests.assertions import assert_close
from tests.fitting.dense import cases

YATCHEW = {
    1: [0.7071, -0.7071],
    2: [0.8090, -0.5000, -0.3090],
    3: [0.8582, -0.3832, -0.2809, -0.1942],
    4: [0.8873, -0.3099, -0.2464, -0.1901, -0.1409],
    10: [0.9494, -0.1437, -0.1314, -0.1197, -0.1085, -0.0978, -0.0877, -0.0782, -0.0691, -0.0606, -0.0527],
}
quick = settings(derandomize=True, deadline=None, max_examples=60)


@pytest.mark.parametrize("order", YATCHEW)
def test_published_weights_are_reproduced_and_accepted(order):
    assert_close(optimal_weights(order), YATCHEW[order], atol=1e-4)
    weights = np.array(difference_weights(YATCHEW[order]))
    assert_close([weights.sum(), weights @ weights], [0, 1], atol=1e-15)


@pytest.mark.parametrize("order", [1, 2, 7, 60, MAX_ORDER])
def test_optimal_weights_have_equal_autocorrelations(order):
    weights = optimal_weights(order)
    assert_close(np.correlate(weights, weights, "full")[order:], [1] + [-0.5 / order] * order, atol=1e-11)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (0, "from 1 to"),
        (MAX_ORDER + 1, "from 1 to"),
        (2.5, "give an order"),
        ("three", "give an order"),
        ([1, np.nan], "finite"),
        ([0.8, -0.6], "sum to 0"),
        ([1, -1], "sum to 1"),
    ],
)
def test_bad_weights(given, message):
    with pytest.raises(InputError, match=message):
        difference_weights(given)


@quick
@given(cases())
def test_differencing_equals_the_dense_matrix(c):
    weights = optimal_weights(c.order)
    for rows in (c.x, c.y):
        assert_close(difference(rows, weights), c.D @ rows, atol=1e-12)
        assert_close(difference_transposed(c.D @ rows, weights), c.D.T @ c.D @ rows, atol=1e-12)


@quick
@given(cases())
def test_subspace_with_redundant_rows_of_any_size(c):
    p = len(c.beta)
    space = subspace(p, [*c.R, 1e9 * c.R.sum(axis=0), np.zeros(p)], [*c.r, 1e9 * c.r.sum(), 0])
    inverse = np.linalg.pinv(c.R)
    assert_close(space.origin, inverse @ c.r, atol=1e-9)
    assert_close(space.basis @ space.basis.T, np.eye(p) - inverse @ c.R, atol=1e-10)
    g = np.linalg.qr(c.x[: p - len(c.R), : p - len(c.R)])[0]
    assert (signs(space.basis @ g) == signs(g)).all()


@pytest.mark.parametrize(
    ("matrix", "target", "message"),
    [
        ([[1, 0]], [0], "3 numbers each"),
        ([1, 0, 0], [0], "3 numbers each"),
        ([[1, 0, 0], [1]], [0, 0], "3 numbers each"),
        ([["a", 0, 0]], [0], "3 numbers each"),
        ([[1, 0, 0]], [0, 1], "one number for each"),
        ([[1, 0, np.inf]], [0], "finite"),
        ([[1, 1, 0], [2, 2, 0]], [1, 3], "inconsistent"),
        ([[0, 0, 0]], [1], "inconsistent"),
        ([[1, 0, 0], [0, 1, 0], [0, 1, 0]], [1e12, 1, 2], "inconsistent"),
        (np.eye(3), [0, 0, 0], "no coefficient free"),
    ],
)
def test_bad_restrictions(matrix, target, message):
    with pytest.raises(InputError, match=message):
        subspace(3, matrix, target)


@quick
@given(cases())
def test_eigenvectors_do_not_depend_on_the_basis(c):
    basis = subspace(len(c.beta), c.R).basis
    other = basis @ np.linalg.qr(c.x[: basis.shape[1], : basis.shape[1]])[0]
    (u, lam, axes), (_, _, other_axes) = decompose(c.x @ basis, basis), decompose(c.x @ other, other)
    assert_close(u * np.sqrt(lam) @ axes.T, c.x @ basis, atol=1e-10)
    assert_close(basis @ axes, other @ other_axes, atol=1e-9)
    assert ((basis @ axes)[-1] > 0).all()


def test_signs_pass_over_rounding():
    assert signs(np.array([[-1.0, 0.6], [1e-17, -0.8]])).tolist() == [[-1, -1]]
