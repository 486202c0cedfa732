import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from latent_agents import decompose_three_views

WEIGHTS = np.array([0.4, 0.3, 0.2, 0.1])


def topics(seed, words=20):
    return np.random.default_rng(seed).dirichlet(np.full(words, 0.5), 4).T * 0.9 + 0.1 / words


def documents(laws, size, rng):
    """Three words from each of `size` single-topic documents."""
    topic = rng.choice(4, size, p=WEIGHTS)
    return [(rng.random((size, 1)) > laws.cumsum(axis=0).T[topic, :-1]).sum(axis=1) for _ in range(3)]


def error(found, truth):
    distances = np.abs(found.T[:, None] - truth.T).sum(axis=2)
    return distances[linear_sum_assignment(distances)].mean()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("words", [(7, 5, 9), (300, 400, 280)])
def test_exact_moments_give_the_exact_mixture(form, words):
    means = [topics(seed, size) for seed, size in enumerate(words)]
    found = decompose_three_views(*(form(each.T) for each in means), 4, weights=WEIGHTS, seed=0)
    assert found.weights == pytest.approx(WEIGHTS)
    for estimate, truth in zip(found.means, means, strict=True):
        assert estimate == pytest.approx(truth, abs=1e-8)


def test_error_falls_as_one_over_root_n():
    laws, rng, sizes = topics(0), np.random.default_rng(0), [4000, 20_000, 100_000, 400_000]
    errors = [
        np.mean(
            [
                error(decompose_three_views(*documents(laws, size, rng), 4, seed=0).means[1], laws)
                for _ in range(4)
            ]
        )
        for size in sizes
    ]
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.1)


def test_finds_the_number_of_topics_and_is_seeded():
    words = documents(topics(1), 200_000, np.random.default_rng(0))
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    one, other = (decompose_three_views(*words, seed=5) for _ in range(2))
    assert one.weights == pytest.approx(WEIGHTS, abs=0.03)
    assert np.array_equal(one.means[0], other.means[0])
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_gaussian_views():
    rng = np.random.default_rng(0)
    means, component = rng.normal(size=(3, 6, 4)), rng.choice(4, 100_000, p=WEIGHTS)
    views = [mean.T[component] + rng.normal(0, 0.5, (100_000, 6)) for mean in means]
    assert np.array(decompose_three_views(*views, 4, seed=0).means) == pytest.approx(means, abs=0.15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [0, 1], [0, 1, 1]), "do not match"),
        (([0, -1], [0, 1], [0, 1]), "integer symbols from 0"),
        (([0, 10**12], [0, 1], [0, 1]), "symbols must be below"),
        (([[np.nan]], [[1.0]], [[1.0]]), "finite"),
        (([0, 1], [0, 1], [0, 1], 3), "n_components"),
        (([1, 1], [1, 1], [1, 1], 2), "fewer than 2 components"),
    ],
)
def test_bad_views(arguments, message):
    with pytest.raises(ValueError, match=message):
        decompose_three_views(*arguments)
