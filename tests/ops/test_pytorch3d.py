"""Each function against a naive version, in values and gradients, on every backend."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity
from torch.testing import assert_close

from pointfill import pytorch3d as p3d

COUNTS, SIZES = [19, 0, 3, 7], [37, 5, 2, 0]
on_tensors = pytest.mark.parametrize(
    "to_backend", ["cpu", "torch", pytest.param("triton", marks=pytest.mark.gpu)], indirect=True
)


def make_padded_batch(to_backend, lengths, width=3, seed=0, ragged=True):
    """A leaf whose padding is NaN, so that reading it shows, and its lengths."""
    points = np.random.default_rng(seed).random((len(lengths), max(lengths), width), np.float32)
    for cloud, length in zip(points, lengths, strict=True):
        cloud[length if ragged else max(lengths) :] = np.nan
    return to_backend(points).requires_grad_(), to_backend(np.array(lengths)) if ragged else None


def iterate_distance_matrices(a, b, a_lengths, b_lengths, norm=2):
    for n in range(len(a)):
        count = a.shape[1] if a_lengths is None else a_lengths[n]
        size = b.shape[1] if b_lengths is None else b_lengths[n]
        yield (a[n, :count, None] - b[n, None, :size]).abs().pow(norm).sum(-1)


def assert_same_with_gradients(actual, expected, leaves):
    assert_close(actual, expected)
    weights = torch.rand(actual.shape, generator=torch.Generator().manual_seed(0)).to(actual)
    options = {"retain_graph": True, "materialize_grads": True}
    assert_close(*(torch.autograd.grad(f, leaves, weights, **options) for f in (actual, expected)))


@on_tensors
@pytest.mark.parametrize(
    ("width", "norm", "k", "ragged"),
    [
        *((3, 2, 1, True), (3, 2, 4, True), (3, 2, 40, False), (2, 2, 3, True)),
        *((3, 1, 4, True), (8, 2, 40, True), (5, 1, 1, False)),
    ],
)
def test_knn_points(to_backend, width, norm, k, ragged):
    (a, counts), (b, sizes) = (
        make_padded_batch(to_backend, n, width, n[0], ragged) for n in (COUNTS, SIZES)
    )
    actual = p3d.knn_points(a, b, counts, sizes, norm, k, return_nn=True)
    dists, idx, neighbors = (torch.zeros_like(tensor) for tensor in actual)
    for n, matrix in enumerate(iterate_distance_matrices(a, b, counts, sizes, norm)):
        count, neighbor_count = len(matrix), min(k, matrix.shape[1])
        dists[n, :count, :neighbor_count], idx[n, :count, :neighbor_count] = matrix.topk(
            neighbor_count, largest=False
        )
        neighbors[n, :, :neighbor_count] = b[n, idx[n, :, :neighbor_count].clone()]
    assert_close(actual.idx, idx)
    assert_same_with_gradients(actual.dists, dists, (a, b))
    assert_same_with_gradients(actual.knn, neighbors, b)


@on_tensors
@pytest.mark.parametrize(("width", "k", "ragged"), [(3, 4, True), (3, 50, False), (5, 3, True)])
def test_ball_query(to_backend, width, k, ragged):
    (a, counts), (b, sizes) = (
        make_padded_batch(to_backend, n, width, n[0], ragged) for n in (COUNTS, SIZES)
    )
    actual = p3d.ball_query(a, b, counts, sizes, k, 0.6)
    dists, idx, neighbors = (torch.zeros_like(tensor) for tensor in actual)
    idx -= 1
    for n, matrix in enumerate(iterate_distance_matrices(a, b, counts, sizes)):
        for i, row in enumerate(matrix):
            neighbor_count = len(inside := (row < 0.36).nonzero()[:k, 0])
            (
                dists[n, i, :neighbor_count],
                idx[n, i, :neighbor_count],
                neighbors[n, i, :neighbor_count],
            ) = (
                row[inside],
                inside,
                b[n, inside],
            )
    assert_close(actual.idx, idx)
    assert_same_with_gradients(actual.dists, dists, (a, b))
    assert_same_with_gradients(actual.knn, neighbors, b)


@on_tensors
def test_ball_query_excludes_boundary(to_backend):
    points = to_backend(np.float32([[[0, 0, 0], [0.1, 0, 0], [0, 0.05, 0]]]))
    assert p3d.ball_query(points[:, :1], points, K=3, radius=0.1).idx.tolist() == [[[0, 2, -1]]]


@on_tensors
@pytest.mark.parametrize(
    ("width", "k", "random_start"),
    [(3, 6, False), (3, [9, 1, 40, 2], True), (2, 4, False), (5, 40, True)],
)
def test_sample_farthest_points(to_backend, width, k, random_start):
    torch.manual_seed(0)
    points, sizes = make_padded_batch(to_backend, SIZES, width)
    actual, found_idx = p3d.sample_farthest_points(points, sizes, k, random_start)
    chosen, idx = torch.zeros_like(actual), torch.full_like(found_idx, -1)
    for n, matrix in enumerate(iterate_distance_matrices(points, points, sizes, sizes)):
        samples = [int(found_idx[n, 0]) if random_start else 0][: len(matrix)]
        while len(samples) < min(np.broadcast_to(k, 4)[n], len(matrix)):
            samples.append(int(matrix[samples].amin(0).argmax()))
        idx[n, : len(samples)], chosen[n, : len(samples)] = (
            torch.tensor(samples),
            points[n, samples],
        )
    assert idx.shape == (4, np.max(k))
    assert_close(found_idx, idx)
    assert_same_with_gradients(actual, chosen, points)


def test_random_start_is_seeded_and_covers_all_points():
    points, lengths, starts = torch.rand(200, 9, 3), torch.full((200,), 5), []
    for _ in range(2):
        torch.manual_seed(0)
        starts.append(p3d.sample_farthest_points(points, lengths, 2, True)[1][:, 0].tolist())
    assert starts[0] == starts[1] and set(starts[0]) == set(range(5))


def compute_naive_terms(a, b, counts, sizes, a_normals, b_normals, norm, abs_cosine):
    distances, cosines = a.new_zeros(a.shape[:2]), a.new_zeros(a.shape[:2])
    for n, matrix in enumerate(iterate_distance_matrices(a, b, counts, sizes, norm)):
        count, size = matrix.shape
        cosines[n, :count] = 1
        if size:
            distances[n, :count], nearest = matrix.min(1)
            cosine = cosine_similarity(a_normals[n, :count], b_normals[n, nearest])
            cosines[n, :count] = 1 - (cosine.abs() if abs_cosine else cosine)
    return distances, cosines


def check_chamfer(to_backend, point, batch, norm=2, single=False, width=3, ragged=True):
    (x, counts), (y, sizes) = (
        make_padded_batch(to_backend, n, width, n[0], ragged) for n in (COUNTS, SIZES)
    )
    normals = [
        (make_padded_batch(to_backend, n, 3, 9, ragged)[0] - 0.5).detach().requires_grad_()
        for n in (COUNTS, SIZES)
    ]
    weights = to_backend(np.float32([0.5, 1, 0, 2]))
    forward = compute_naive_terms(x, y, counts, sizes, *normals, norm, not single)
    backward = compute_naive_terms(y, x, sizes, counts, *normals[::-1], norm, not single)
    input_normals = [None, None] if point == "max" else normals
    options = weights, batch, point, norm, single, not single
    results = p3d.chamfer_distance(x, y, counts, sizes, *input_normals, *options)
    assert (results[1] is None) == (point == "max")
    for actual, *directions in zip(
        results[: 2 - (point == "max")], forward, backward, strict=False
    ):
        directions = [terms * weights[:, None] for terms in directions[: 2 - single]]
        if point is None:
            assert isinstance(actual, tuple) != single
            actual, expected = actual if single else torch.cat(actual, 1), torch.cat(directions, 1)
        elif point == "max":
            expected = torch.cat(directions, 1).max(1).values
        else:
            divisors = [1, 1]
            if point == "mean":
                divisors = [n.clamp(min=1) for n in (counts, sizes)] if ragged else [19, 37]
            expected = sum(terms.sum(1) / n for terms, n in zip(directions, divisors, strict=False))
        if batch:
            expected = expected.sum() / (weights.sum() if batch == "mean" else 1)
        assert_same_with_gradients(actual, expected, (x, y, *normals))


@on_tensors
@pytest.mark.parametrize(("norm", "width", "ragged"), [(2, 3, True), (2, 2, False), (1, 5, True)])
def test_chamfer_distance(to_backend, norm, width, ragged):
    check_chamfer(to_backend, "mean", "mean", norm, width=width, ragged=ragged)


@pytest.mark.parametrize("single", [False, True])
def test_chamfer_distance_reductions(single):
    for point, batch in [*product(["mean", "sum", "max"], ["mean", "sum", None]), (None, None)]:
        check_chamfer(torch.tensor, point, batch, single=single)


def test_chamfer_distance_accepts_pointclouds_interface():
    def make_pointclouds(points, lengths):
        return SimpleNamespace(
            points_padded=lambda: points,
            num_points_per_cloud=lambda: torch.tensor(lengths, dtype=torch.int64),
            normals_padded=lambda: None,
        )

    x, y = (
        make_pointclouds(torch.zeros(2, 9, 3), [0, 9]),
        make_pointclouds(torch.ones(2, 4, 3), [4, 4]),
    )
    loss, normals = p3d.chamfer_distance(x, y, batch_reduction=None)
    assert loss.tolist() == [0, 6] and normals is None
    assert p3d.chamfer_distance(*[make_pointclouds(torch.zeros(0, 0, 3), [])] * 2)[0] == 0


def test_weights_of_zero_give_zeros_with_a_gradient():
    x, weights = torch.rand(4, 5, 3, requires_grad=True), torch.zeros(4)
    for reduction, shape in ("mean", ()), (None, (4, 4)):
        for term in p3d.chamfer_distance(x, x, weights=weights, batch_reduction=reduction):
            assert term.requires_grad and term.shape == shape and not term.any()


@on_tensors
@pytest.mark.parametrize(("batch", "count", "size"), [(0, 4, 4), (2, 0, 4), (2, 4, 0)])
def test_operators_accept_empty_tensors(to_backend, batch, count, size):
    a, b = (to_backend(np.ones((batch, n, 3), np.float32)).requires_grad_() for n in (count, size))
    neighbors, ball = p3d.knn_points(a, b, K=2, return_nn=True), p3d.ball_query(a, b, K=2)
    for actual, padding in (neighbors, 0), (ball, -1):
        assert actual.knn.shape == (batch, count, 2, 3) and (actual.idx == padding).all()
    loss = p3d.chamfer_distance(a, b)[0] + neighbors.dists.sum() + ball.dists.sum()
    loss.backward()
    assert loss == 0 and not a.grad.any() and not b.grad.any()
    assert p3d.sample_farthest_points(b, K=5)[1].eq(-1).sum() == batch * (5 - size)


def test_results_can_be_edited_in_place_and_their_padding_passes_no_gradient():
    a, b = torch.rand(1, 3, 3, requires_grad=True), torch.rand(1, 2, 3)
    dists, idx, _ = p3d.knn_points(a, b, K=3)
    dists *= 2
    idx += 1000
    dists.sqrt().sum().backward()
    assert a.grad.isfinite().all() and a.grad.all()


@pytest.mark.parametrize("norm", [1, 2])
def test_chamfer_distance_propagates_nan(norm):
    x, y = torch.rand(2, 2, 6, 3)
    x[1, 2] = torch.nan
    loss = p3d.chamfer_distance(x, y, batch_reduction=None, norm=norm)[0]
    assert loss.isnan().tolist() == [False, True]


X, LONG = torch.zeros(2, 4, 3), torch.tensor([4, 5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: p3d.knn_points(X, X[:1]), "same batch dimension"),
        (lambda: p3d.knn_points(X, X, norm=3), "Support for 1 or 2 norm."),
        (lambda: p3d.knn_points(X, X, LONG), "too large"),
        (lambda: p3d.knn_points(X, X, None, -LONG), "negative"),
        (lambda: p3d.knn_gather(X, X[:1].long()), "x and idx must have same batch"),
        (lambda: p3d.ball_query(X, X[..., :2]), "same point dimension"),
        (lambda: p3d.sample_farthest_points(X, LONG), "A value in lengths was too large"),
        (lambda: p3d.sample_farthest_points(X, LONG[:1]), "points and lengths must have"),
        (lambda: p3d.sample_farthest_points(X, K=[1]), "K and points must have"),
        (lambda: p3d.chamfer_distance([1], [1]), "Pointclouds objects or torch.Tensor"),
        (lambda: p3d.chamfer_distance(X[0], X), "Expected points to be of shape"),
        (lambda: p3d.chamfer_distance(X, X[:1]), "y does not have the correct shape"),
        (lambda: p3d.chamfer_distance(X, X, LONG), "A length value was too long"),
        (lambda: p3d.chamfer_distance(X, X, LONG[:1]), "Expected lengths to be of shape"),
        (lambda: p3d.chamfer_distance(X, X, x_normals=X[0]), "Expected normals to be of shape"),
        (lambda: p3d.chamfer_distance(X, X, weights=-LONG), "weights cannot be negative"),
        (lambda: p3d.chamfer_distance(X, X, weights=LONG[:1]), "weights must be of shape"),
        (lambda: p3d.chamfer_distance(X, X, batch_reduction="max"), "batch_reduction must be"),
        (lambda: p3d.chamfer_distance(X, X, point_reduction="min"), "point_reduction must be"),
        (lambda: p3d.chamfer_distance(X, X, point_reduction=None), "Batch reduction must be None"),
        (lambda: p3d.chamfer_distance(X, X, y_normals=X, point_reduction="max"), "Normals must"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
