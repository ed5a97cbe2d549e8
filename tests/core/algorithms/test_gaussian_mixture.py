import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from service.core.algorithms import ALGORITHMS
from service.core.metrics import EUCLIDEAN
from service.core.rows import Points
from service.core.run import Run
from service.core.selection import Question, choose
from service.errors import Invalid
from tests.core.fits import fit, rows_of
from tests.data import blobs, groups, noise
from tests.hard import HARD

PEER_FORMS = {"spherical": "spherical", "diagonal": "diag", "tied": "tied", "full": "full"}


def mixture(X, k, weights=None, **options):
    return fit(X, "gaussian_mixture", weights, k=k, **options)


def of_form(form, n=1500, d=3, k=3, apart=1.0):
    """Rows from a mixture that needs just this form, and their true groups."""
    rng = np.random.default_rng(1)
    centers, truth = blobs(n, d, k, spread=0)
    shapes = {
        "spherical": rng.uniform(0.5, 2, (k, 1, 1)) * np.eye(d),
        "diagonal": rng.uniform(0.3, 2, (k, 1, d)) * np.eye(d),
        "tied": np.tile(rng.normal(size=(d, d)), (k, 1, 1)),
        "full": rng.normal(size=(k, d, d)),
    }[form]
    return apart * centers + np.einsum("ni,nij->nj", noise(n, d), shapes[truth]), truth


@pytest.mark.parametrize("form", PEER_FORMS)
@pytest.mark.parametrize(("n", "d"), [(1500, 3), (4500, 11)], ids=["whole", "from a sample"])
def test_it_reaches_the_optimum_that_scikit_learn_does(form, n, d):
    X, _ = of_form(form, n, d, apart=0.4)
    found = mixture(X, 3, covariance=form, effort="thorough", n_init=1)
    peer = GaussianMixture(3, covariance_type=PEER_FORMS[form], tol=1e-9, random_state=0)
    peer.set_params(means_init=found.centers, reg_covar=0).fit(X)
    assert -found.objective / n == pytest.approx(peer.score(X), abs=1e-4)
    assert found.details.bic == {form: pytest.approx(peer.bic(X), rel=1e-3)}
    assert_allclose(found.state.memberships(Points(X, None)).T, peer.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("form", PEER_FORMS)
@pytest.mark.parametrize("n", [1500, 9000])
def test_bic_finds_the_form_and_naming_it_repeats_the_fit(form, n):
    X, _ = of_form(form, n)
    found = mixture(X, 3)
    assert found.params.covariance == form == min(PEER_FORMS, key=found.details.bic.get)
    assert_array_equal(mixture(X, 3, covariance=form).centers, found.centers)


@pytest.mark.parametrize("form", ["tied", "full"])
def test_groups_that_lie_side_by_side_are_not_cut_across(form):
    truth = np.arange(400) % 2
    size = 30 * noise(400, 1, seed=1)
    X = size + noise(400, 3) + np.outer(truth, [6, -6, 0])
    assert adjusted_rand_score(truth, fit(X, k=2).labels) < 0.1
    assert groups(mixture(X, 2, covariance=form).labels) == groups(truth)


def test_each_step_raises_the_likelihood_until_it_has_settled():
    X = HARD["negative"](800, 3, 0)
    fits = [mixture(X, 4, covariance="full", n_init=1, max_iter=n) for n in (*range(1, 12), 300)]
    bics = [each.details.bic["full"] for each in fits]
    assert bics == sorted(bics, reverse=True)
    assert [notice.code for notice in fits[0].notices] == ["not_converged"]
    assert fits[-1].ending.converged


def test_weights_are_copies_in_any_unit():
    X, _ = of_form("full", 400, apart=0.4)
    counts = np.random.default_rng(0).integers(1, 5, len(X))
    repeated = mixture(X.repeat(counts, axis=0), 3)
    for unit in (1.0, 2.0**-40):
        weighted = mixture(X, 3, counts * unit)
        assert_allclose(weighted.centers, repeated.centers)
        assert weighted.objective == pytest.approx(repeated.objective * unit)


@pytest.mark.parametrize("heavy", [1, 5])
@pytest.mark.parametrize("weight", [1e4, 1e9])
def test_a_few_heavy_rows_leave_the_groups_as_they_are(heavy, weight):
    X, truth = blobs(600, 2, 3)
    weights = np.where(np.arange(600) < heavy, weight, 1)
    fits = [mixture(X, k, weights) for k in (2, 3)]
    best = min(fits, key=lambda found: min(found.details.bic.values()))
    assert groups(best.labels) == groups(truth)
    assert [notice.code for notice in best.notices] == ["heavy_rows"]


@pytest.mark.parametrize("row", range(3))
def test_no_cluster_collapses_onto_a_heavy_row(row):
    X, _ = blobs(600, 2, 3)
    weights = np.where(np.arange(600) == row, 20.0, 1)
    bics = {k: min(mixture(X, k, weights).details.bic.values()) for k in range(3, 10)}
    assert min(bics, key=bics.get) == 3


def test_ordinary_weights_count_in_full():
    X, truth = blobs(600, 2, 3)
    weights = np.random.default_rng(0).lognormal(size=600)
    found = mixture(X, 3, weights)
    own = truth == truth[0]
    assert_allclose(found.centers[found.labels[0]], np.average(X[own], 0, weights[own]))
    assert not found.notices


def spoilt(X, by):
    rng = np.random.default_rng(0)
    n = len(X)
    if by == "a pile of copies":
        return np.vstack([X, np.tile(X[0], (n // 2, 1))])
    extra = {
        "flags": rng.random((n, 3)) < [0.5, 0.2, 0.03],
        "one-hot columns": np.eye(3)[rng.integers(3, size=n)],
        "zeros": rng.exponential(size=n) * (rng.random(n) < 0.4),
        "a constant": np.full(n, 7),
        "a sum of columns": X.sum(axis=1),
    }[by]
    return np.column_stack([X, extra])


@pytest.mark.parametrize("form", ["diagonal", "tied", "full", "auto"])
@pytest.mark.parametrize(
    "by",
    ["a pile of copies", "flags", "one-hot columns", "zeros", "a constant", "a sum of columns"],
)
def test_no_cluster_collapses(form, by):
    truth = np.arange(600) % 2
    X = noise(600, 2) + 4 * truth[:, None]
    labels = mixture(spoilt(X, by), 2, covariance=form, n_init=10).labels
    assert adjusted_rand_score(truth, labels[:600]) > 0.9


@pytest.mark.parametrize("form", PEER_FORMS)
@pytest.mark.parametrize("kind", HARD)
def test_every_cluster_keeps_rows_and_memberships_agree_with_labels(form, kind):
    X = HARD[kind](150, 4, 0)
    found = mixture(X, 6, covariance=form)
    shares = found.state.memberships(Points(X, None))
    assert np.isfinite(found.objective)
    assert_allclose(shares.sum(axis=0), 1)
    assert_allclose(shares[found.labels, np.arange(len(X))], shares.max(axis=0))


@pytest.mark.parametrize("form", PEER_FORMS)
def test_more_features_than_rows(form):
    truth = np.arange(30) % 3
    X = noise(30, 80) + 3 * noise(3, 80, seed=1)[truth]
    assert groups(mixture(X, 3, covariance=form).labels) == groups(truth)


@pytest.mark.parametrize("form", PEER_FORMS)
@pytest.mark.parametrize("unit", [1e-110, 1e90])
def test_extreme_units_and_a_distant_new_row(form, unit):
    X, truth = blobs()
    found = mixture(X * unit, 3, covariance=form)
    assert groups(found.labels) == groups(truth)
    assert found.state.memberships(Points(np.full((1, 2), 1e100), None)).sum() == pytest.approx(1)


def test_a_small_distant_cluster_survives_the_sample():
    X, truth = blobs(30_000, 3, 2)
    X[:12] += 100
    truth[:12] = 2
    assert groups(mixture(X, 3).labels) == groups(truth)


def test_a_cluster_within_another_is_matched_across_versions():
    widths = np.tile([[0.2], [3]], (400, 1))
    old, new = (mixture(noise(800, 3, seed) * widths + 0.1 * seed, 2) for seed in range(2))
    matching = new.state.match(old.state, np.asarray, EUCLIDEAN, Run())
    pairs = set(zip(matching.old, matching.new, strict=True))
    tight = np.median(old.labels[::2]), np.median(new.labels[::2])
    assert pairs == {tight, (1 - tight[0], 1 - tight[1])}


def test_a_covariance_too_large_to_invert_is_refused():
    with pytest.raises(Invalid, match="Use covariance=diagonal"):
        mixture(noise(5, 1537), 2, covariance="tied")


def chosen(X, **question):
    algorithm = ALGORITHMS["gaussian_mixture"]
    return choose(rows_of(X), Question(algorithm, algorithm.params(), **question))


def test_k_is_the_lowest_on_the_mixtures_own_bic_curve():
    X, _ = of_form("full", 600, apart=0.4)
    selection = chosen(X)
    curve = {each.k: each.bic for each in selection.candidates}
    assert selection.k == selection.votes["bic"] == min(curve, key=curve.get) == 3
    assert curve[3] == pytest.approx(mixture(X, 3).details.bic["full"], rel=1e-4)
    assert "BIC" in selection.reason


def test_the_choice_keeps_to_its_range():
    X, _ = blobs(300, 2, 4)
    assert [each.k for each in chosen(X, k_min=6, k_max=8).candidates] == [6, 7, 8]
    short = chosen(X, k_max=3)
    assert (short.k, [each.code for each in short.warnings]) == (3, ["k_at_limit"])


@pytest.mark.parametrize("k", [1, 17])
def test_bic_finds_one_cluster_or_many(k):
    assert chosen(blobs(500, 2, k)[0]).k == k


@pytest.mark.parametrize("form", ["tied", "full"])
@pytest.mark.parametrize("constant", [3e20, 3e40, 3e80])
def test_a_constant_column_of_any_size_changes_nothing(form, constant):
    X = noise(130, 2) * constant / 3
    plain = mixture(X, 3, covariance=form, n_init=1)
    found = mixture(np.column_stack([np.full(130, constant), X]), 3, covariance=form, n_init=1)
    assert_array_equal(found.labels, plain.labels)
    assert found.objective == pytest.approx(plain.objective)


@pytest.mark.parametrize(("d", "k"), [(2, 3), (2, 4), (5, 5)])
def test_long_groups_side_by_side_are_found_with_any_seed(d, k):
    truth = np.arange(200 * k) % k
    X = noise(len(truth), d)
    X[:, 0] *= 8
    X[:, 1] += 6 * truth
    X = X @ np.linalg.qr(noise(d, d, seed=1)).Q
    for seed in range(6):
        assert adjusted_rand_score(truth, mixture(X, k, run=Run(seed)).labels) > 0.95
