import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from latent_agents.tabular.vector.cells import is_continuum
from latent_agents.tabular.vector.clusters import Clusters, find_clusters
from latent_agents.tabular.vector.codebook import Codebook
from latent_agents.tabular.vector.sample import TransitionSample
from latent_agents.tabular.vector.view import useful_directions, whitening


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def blobs(rng, sizes, dimensions=12):
    labels = np.arange(len(sizes)).repeat(sizes)
    mixing = rng.normal(size=(dimensions, dimensions))
    return (np.eye(dimensions)[labels] + rng.normal(0, 0.08, (len(labels), dimensions))) @ mixing, labels


def clustered(observations, rng):
    view = whitening(observations, rng)
    return view, find_clusters(Clusters(view(observations), np.zeros(len(observations), int)), rng, True)


def test_whitening_gives_unit_covariance_and_drops_empty_directions(rng):
    observations = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 7)) + 100
    points = whitening(observations, rng)(observations)
    assert points.T @ points / 500 == pytest.approx(np.eye(3), abs=1e-3)


@pytest.mark.parametrize("sizes", [[900], [300] * 7, [1_000, 400, 30, 5]], ids=str)
def test_the_number_of_clusters_is_found(rng, sizes):
    observations, labels = blobs(rng, sizes)
    assert adjusted_rand_score(labels, clustered(observations, rng)[1].labels) == 1


def test_the_score_is_the_stated_formula(rng):
    observations, labels = blobs(rng, [50, 80, 20])
    clusters = Clusters(whitening(observations, rng)(observations), labels)
    within = sum(np.cov(clusters.points[labels == k].T, bias=True) * np.mean(labels == k) for k in range(3))
    sizes = np.array([50, 80, 20])
    fit = -75 * np.linalg.slogdet(within + 1e-3 * np.eye(12))[1] + sizes @ np.log(sizes)
    assert clusters.score + clusters.prices(sizes).sum() == pytest.approx(fit, rel=1e-4)


def test_cells_pick_the_nearest_centre(rng):
    observations, centres = rng.normal(size=(300, 5)), rng.normal(size=(7, 5)).astype(np.float32)
    view = whitening(observations, rng)
    codes = Codebook.of_centres(view, centres).codes(observations)
    assert np.array_equal(codes, cdist(view(observations), centres).argmin(1))


def test_only_a_new_cluster_opens_a_code(rng):
    observations, labels = blobs(rng, [2_000] * 4)
    known = rng.permutation(observations[labels < 3])
    view, clusters = clustered(known[:600], rng)
    codebook = Codebook.of_clusters(view, clusters)
    assert {codebook.code(each, may_open=True) for each in known} == {0, 1, 2}
    assert codebook.code(observations[-1]) < 3
    assert {codebook.code(each, may_open=True) for each in observations[labels == 3]} == {3}


def test_the_filter_drops_only_slow_directions_with_no_bearing_on_control(rng):
    actions, states = rng.integers(2, size=4_000), np.zeros((4_001, 4))
    for step, action in enumerate(actions):
        steered, cause, distractor, _ = states[step]
        drift = [0.5 * steered + cause + 2 * action - 1, 0.9 * cause, 0.9 * distractor, 0]
        states[step + 1] = drift + rng.normal(0, 0.5, 4)
    view = whitening(states, rng)
    kept = view.axes @ useful_directions(view(states[:-1]), actions, view(states[1:]))
    assert np.linalg.norm(np.linalg.qr(kept)[0], axis=1) == pytest.approx([1, 1, 0, 1], abs=0.1)


def test_a_continuum_is_told_from_noise_around_states(rng):
    points, pairs = rng.normal(size=(1_000, 3)), rng.integers(6, size=1_000)
    noise = rng.normal(size=points.shape)
    assert is_continuum(points, pairs, points + pairs[:, None] + 0.2 * noise)
    assert not is_continuum(points, pairs, pairs[:, None] + 0.2 * noise)


def test_a_full_sample_keeps_rare_pairs_and_the_newest_of_common_ones():
    sample = TransitionSample(1 << 18, n_actions=2)
    for step in range(5_000):
        key = step.to_bytes(2)
        sample.add(key, key, (0, int(step < 10), 0, step))
    kept = [int.from_bytes(key) for key in sample.before]
    assert len(kept) <= sample.capacity == 1_024
    assert kept == sample.steps[:, 3].tolist() == [*range(10), *range(5_010 - len(kept), 5_000)]
