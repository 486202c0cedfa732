import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import latent_gym
from latent_gym.envs.bandit.ratings_table import read_ratings

ID = "RatingsBandit-v0"


@pytest.fixture
def wide():
    """Users u0 to u5 rated all 12 items, and the other 14 users left gaps."""
    rng = np.random.default_rng(0)
    values = rng.permutation(240).reshape(20, 12) / 4 - 30
    values[np.arange(6, 20), rng.integers(12, size=14)] = np.nan
    users = pd.Index([f"u{user}" for user in range(20)], name="user")
    return pd.DataFrame(values, users, [f"j{item}" for item in range(12)])


def long_form(wide):
    return wide.reset_index().melt("user", var_name="item", value_name="rating").dropna()


def served(model, task, arm, reward):
    item = np.flatnonzero((model.features == arm).all(axis=1)).item()
    return model.users[task], model.items[item], model.rating_mean + model.rating_scale * reward


@pytest.mark.parametrize("copies", [None, 1, 3, 6])
def test_an_episode_serves_real_ratings_once_each_across_time_limits(wide, copies):
    arguments = {"ratings": wide, "n_tasks": 6, "n_arms": 4, "rounds": 9, "max_episode_steps": 5}
    env = gym.make_vec(ID, copies, **arguments) if copies else gym.make(ID, **arguments)
    model, obs, rows, terminated = env.unwrapped.model, env.reset(seed=0)[0], [], False
    while not np.any(terminated):
        next_obs, rewards, terminated, truncated, _ = env.step(np.full(copies, 2) if copies else 2)
        steps = zip(
            np.ravel(obs["task"]), obs["arms"].reshape(-1, 4, 13)[:, 2], np.ravel(rewards), strict=True
        )
        rows += [served(model, *step) for step in steps]
        obs = next_obs
        if np.any(truncated):
            obs = (env.step(np.zeros(copies, int)) if copies else env.reset())[0]
    assert len({row[:2] for row in rows}) == len(rows) == 54
    assert [row[2] for row in rows] == pytest.approx([wide.loc[row[:2]] for row in rows])


def test_stepping_into_a_second_episode_is_reported(wide, caplog):
    env = gym.make(ID, ratings=wide, n_tasks=2, rounds=1)
    env.reset(seed=0)
    assert [env.step(0)[2] for _ in range(2)] == [False, True]
    env.reset()
    assert "repeats" not in caplog.text
    env.step(0)
    assert "repeats" in caplog.text


def test_the_tasks_ratings_reach_neither_features_nor_logs(wide):
    changed = wide.copy()
    changed.iloc[:6] = 99.0
    first, second = (gym.make(ID, ratings=each, n_tasks=4).unwrapped.model for each in (wide, changed))
    assert set(first.users) < set(wide.index[:6])
    np.testing.assert_array_equal(first.features, second.features)
    np.testing.assert_array_equal(first.feature_logs().rewards, second.feature_logs().rewards)
    assert len(first.feature_logs().rewards) == 14 * 11


def test_features_are_a_constant_the_item_mean_and_singular_vectors(wide):
    known = wide.iloc[6:] - np.nanmean(wide.iloc[6:])
    means = known.sum() / (known.count() + 5)
    residuals = (known - means).sub((known - means).mean(axis=1), axis=0).fillna(0)
    expected = np.vstack([np.ones(12), means - means.mean(), np.linalg.svd(residuals)[2][:3]])
    expected *= np.sqrt(12 / 5) / np.linalg.norm(expected, axis=1, keepdims=True)
    features = gym.make(ID, ratings=wide, n_tasks=6, dimension=5).unwrapped.model.features
    np.testing.assert_allclose(np.abs(features.T), np.abs(expected), atol=1e-5)


def test_every_form_of_a_table_reads_alike(wide, tmp_path):
    wide.iloc[::-1, ::-1].to_csv(tmp_path / "wide.csv", sep=";", decimal=",")
    wide.rename_axis(None).fillna(99).to_csv(tmp_path / "coded.csv.gz")
    long = long_form(wide).sample(frac=1, random_state=0)
    long.rename(columns={"user": "userId", "item": "movieId"}).to_csv(tmp_path / "long.csv")
    long.to_csv(tmp_path / "bare.tsv", sep="\t", header=False, index=False)
    expected = read_ratings(wide)
    assert expected.values.tolist() == wide.stack().dropna().tolist()
    for source, options in [
        (tmp_path / "wide.csv", {}),
        (tmp_path / "coded.csv.gz", {"missing": 99}),
        (tmp_path / "long.csv", {}),
        (tmp_path / "bare.tsv", {"header": False, "user": "column1", "item": "column2", "rating": "column3"}),
        (pd.concat([long, long]), {}),
    ]:
        np.testing.assert_equal(tuple(read_ratings(source, **options)), tuple(expected))


def test_differing_repeats_need_a_rule():
    table = pd.DataFrame({"user": ["a", "a"], "item": ["x", "x"], "rating": [4, 1]})
    assert [read_ratings(table, repeats=rule).values.item() for rule in ("mean", "last")] == [2.5, 1]
    with pytest.raises(ValueError, match="user 'a' has different ratings of item 'x'"):
        read_ratings(table)


def test_faults_are_named(wide):
    long = long_form(wide)
    for message, table, arguments in [
        ("no rating column", long.rename(columns={"rating": "liking"}), {}),
        ("not a wide table", long.set_axis(["who", "what", "liking"], axis=1), {}),
        ("'good' in column 'rating'", long.assign(rating="good"), {}),
        ("is blank", long.assign(user=long.user.where(long.user != "u3")), {}),
        ("summary", wide.assign(Total=wide.sum(axis=1)), {}),
        ("same rating", wide * 0, {}),
        ("take 13 ratings", wide, {"n_arms": 4, "rounds": 10}),
        ("dimension", wide, {"dimension": 30}),
    ]:
        with pytest.raises(ValueError, match=message):
            gym.make(ID, ratings=table, **arguments)


def test_a_study_cannot_outlast_the_ratings():
    sizes = {"n_tasks": 10, "rounds": 5}
    with pytest.raises(ValueError, match="has data for 50 steps, not 51"):
        latent_gym.compare(ID, ["random"], steps=51, seeds=1, env_args=sizes)
    assert len(latent_gym.compare(ID, ["random"], steps=50, seeds=1, env_args=sizes).runs) == 1
