import re

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from latent_agents import MarkovMixture
from latent_gym import Trajectories, clustering_error, read_trajectories
from latent_gym.cli import main
from latent_gym.data.logs.export import export_codes

PAGES = ["<script>x</script>", "=1+1", "007", "NA", "café"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def visits():
    """Even users mostly move one page forwards, odd users one page backwards."""
    rng = np.random.default_rng(0)
    moves = np.where(
        rng.random((60, 15)) < 0.85, np.tile([[1], [-1]], (30, 1)), rng.integers(5, size=(60, 15))
    )
    users = np.array(["=cmd", *(f"{n:03}" for n in range(1, 60))])
    when = np.tile(pd.date_range("2024-01-25", periods=15), 60)
    pages = np.array(PAGES)[moves.cumsum(axis=1).ravel() % 5]
    return pd.DataFrame({"Visitor": users.repeat(15), "When": when, "Page": pages})


def run(command):
    return main(command.split())


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "jsonl", "parquet"])
def test_generated_files_read_back_with_no_options(ending):
    assert run(f"generate MixtureGrid-v0 --trajectories 30 --length 7 --seed 4 --out new/[a].{ending}") == 0
    data, expected = (
        read_trajectories(f"new/[a].{ending}"),
        gym.make("MixtureGrid-v0").unwrapped.generate(30, 7, 4),
    )
    np.testing.assert_array_equal(np.array(data.state_labels, int)[data.states], expected.states)
    np.testing.assert_array_equal(data.actions, expected.actions)
    np.testing.assert_array_equal(data.rewards, expected.rewards)
    np.testing.assert_array_equal(data.offsets, expected.offsets)


def test_terminations_read_back():
    export_codes(Trajectories.from_sequences([[0, 1], [1], [1, 0]], terminated=[True, False, False]), "t.csv")
    assert read_trajectories("t.csv").terminated.tolist() == [True, False, False]


def test_generate_then_cluster_recovers_the_labels(capsys):
    run("generate MixtureRandom-v0 --trajectories 300 --length 60 --env-arg separation=0.9 --out logs.csv")
    assert run("cluster logs.csv") == 0
    labels = pd.read_csv("runs/logs/labels.csv")
    truth = pd.read_csv("logs.csv").groupby("id")["label"].first()
    assert list(labels) == ["id", "cluster", "probability"]
    assert clustering_error(truth[labels["id"]], labels["cluster"]) < 0.02
    model = MarkovMixture.load("runs/logs/model.npz")
    np.testing.assert_array_equal(model.predict(read_trajectories("logs.csv")), labels["cluster"])
    assert "Clustering 300 trajectories" in capsys.readouterr().err


def test_users_text_stays_text(visits, tmp_path):
    visits.to_csv("v.csv", index=False)
    assert run("cluster v.csv --id visitor --time when --state page --out out") == 0
    labels = table("out/labels.csv").set_index("id")["cluster"]
    assert labels["'=cmd"] == labels["002"] != labels["001"] == labels["059"]
    assert set(table("out/transitions.csv")["state"]) == {"<script>x</script>", "'=1+1", "'007", "NA", "café"}
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    text = " ".join(re.sub(r"<[^>]*>", " ", page).split())
    for expected in (
        "&lt;script&gt;",
        "Cluster 1: 30 trajectories",
        "K = 2 was chosen",
        "=1+1 &rarr; 007",
        "Typical",
    ):
        assert expected in text


def test_a_spreadsheets_export_gives_the_same_results(visits, tmp_path):
    visits.to_csv("clean.csv", index=False)
    saved = visits.sample(frac=1, random_state=0).to_csv(sep=";", index=False, date_format="%d/%m/%Y")
    (tmp_path / "saved.csv").write_text(f"Visits;;\n;;\n{saved};;\n", encoding="cp1252", newline="\r\n")
    for name in "clean", "saved":
        assert run(f"cluster {name}.csv --id visitor --state page --k 2") == 0
    for output in "labels.csv", "transitions.csv":
        assert (tmp_path / "runs/saved" / output).read_bytes() == (
            tmp_path / "runs/clean" / output
        ).read_bytes()


def test_renaming_ids_and_states_changes_no_cluster(visits):
    renamed = visits.assign(Visitor=visits["Visitor"].str[::-1], Page=visits["Page"].str[::-1])
    for name, frame in {"a": visits, "b": renamed}.items():
        frame.iloc[15:].to_csv(f"{name}.csv", index=False)
        assert run(f"cluster {name}.csv --id visitor --state page") == 0
    before, after = (table(f"runs/{name}/labels.csv").set_index("id")["cluster"] for name in "ab")
    assert before.nunique() == 2
    assert clustering_error(before, after[before.index.str[::-1]]) == 0


def test_labels_that_are_near_guesses_get_a_warning(monkeypatch, visits, capsys):
    visits.to_csv("v.csv", index=False)
    assert run("cluster v.csv --id visitor --state page") == 0
    assert "guesses" not in capsys.readouterr().err
    monkeypatch.setattr(MarkovMixture, "predict_proba", lambda _, data: np.tile([0.52, 0.48], (len(data), 1)))
    assert run("cluster v.csv --id visitor --state page") == 0
    assert "guesses" in capsys.readouterr().err


def test_identical_sequences_are_one_cluster(tmp_path, capsys):
    (tmp_path / "same.csv").write_text("t1,t2,t3\n" + "a,b,a\n" * 20)
    assert run("cluster same.csv --k 3") == 0
    page = (tmp_path / "runs/same/report.html").read_text()
    assert "fewer clusters" in capsys.readouterr().err
    assert "fewer clusters" in page
    assert "nan" not in page


def test_states_that_look_alike_are_pointed_out(tmp_path, capsys):
    (tmp_path / "typed.csv").write_text("t1,t2,t3\na,A,home\nHome,a,a\n")
    assert run("cluster typed.csv") == 0
    assert "'Home' and 'home' are two states" in capsys.readouterr().err


def test_only_earlier_results_are_replaced(visits, tmp_path, capsys):
    visits.to_csv("v.csv", index=False)
    (tmp_path / "labels.csv").write_text("mine")
    command = "cluster v.csv --id visitor --state page --criterion bic --out"
    assert run(f"{command} .") == 2
    assert "not from an earlier clustering" in capsys.readouterr().err
    assert (tmp_path / "labels.csv").read_text() == "mine"
    assert run(f"{command} out") == run(f"{command} out") == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cluster absent.csv", "absent.csv"),
        ("cluster v.csv --id visitor", "no state column"),
        ("cluster v.csv --id visitor --state page --k 0", "--k must be"),
        ("cluster v.csv --id visitor --state page --k 100", "100 clusters in 60"),
        ("cluster v.csv --id visitor --state page --out v.csv", "not a folder"),
        ("cluster v.csv --id row --state page", "single state"),
        ("generate MixtureGrid-v0 --out a.xlsx", "must end in"),
        ("generate MixtureGird-v0 --out a.csv", "MixtureGrid-v0"),
        ("generate CartPole-v1 --out a.csv", "generates no labelled"),
        ("generate MixtureGrid-v0 --env-arg horizn=3 --out a.csv", "horizon"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(visits, tmp_path, capsys, command, message):
    visits.to_csv("v.csv", index_label="row")
    assert run(command) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["v.csv"]
