import json
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from latent_gym import read_study
from latent_gym.cli import main
from latent_gym.cli.options import parse_assignments, parse_values
from latent_gym.experiment.lookup import find_agent, shipped_studies
from latent_gym.experiment.plan import plan, refuse_misfits
from latent_gym.experiment.study import checked_study


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def test_compare_writes_what_report_rebuilds(run):
    status, table, _ = run("compare RichObsGrid-v0 --agents random --steps 1e3 --seeds 6 --env-arg size=3")
    folder = Path("runs/RichObsGrid-v0")
    (row,) = pd.read_csv(folder / "summary.csv").itertuples()
    assert (status, row.agent, row.runs) == (0, "random", 6)
    assert row.low < row.regret < row.high
    assert f"[{row.low:.0f}, {row.high:.0f}]" in table
    written = {path: path.read_bytes() for path in folder.glob("*.*") if path.suffix != ".json"}
    assert {"summary.csv", "regret.png", "report.html"} <= {path.name for path in written}
    for path in written:
        path.unlink()
    assert run(f"report {folder}")[:2] == (0, table)
    assert all(path.read_bytes() == content for path, content in written.items())


def test_the_reports_command_names_the_same_runs_as_the_file(run):
    Path("s.toml").write_text("""
        env = "FrozenLake-v1"
        agents = ["dice=random", "ppo"]
        steps = 100_000
        seeds = "1000-1001"
        env_args = {is_slippery = false, desc = ["SF", "HG"], max_episode_steps = 9}
        agent_args = {ppo.gamma = 0.5}
        [sweep]
        dice.autoreset_mode = ["NextStep", "SameStep"]
        ppo.n_steps = [8, 16]
        max_episode_steps = [3, 4]
    """)
    status, table, log = run("compare s.toml --agents dice=random --steps 200 --env-arg max_episode_steps=5")
    assert (status, log) == (0, "Runs: 4 to do, 0 already done.\n")
    assert "each run" in table
    assert "interval" not in table
    command = json.loads(Path("runs/s/study.json").read_text())["command"].removeprefix("latent-gym")
    assert run(f"{command} --out runs/s") == (0, table, "Runs: 0 to do, 4 already done.\n")


def test_a_failing_agent_gives_status_1_and_keeps_the_others(run):
    Path("faulty_agent.py").write_text("def make(*spaces, seed):\n    return 1 / 0\n")
    status, table, log = run(
        "compare FrozenLake-v1 --agents faulty_agent.py:make,random --steps 500 --seeds 2"
    )
    assert status == 1
    assert "make failed (seed 1): ZeroDivisionError" in log
    assert "Traceback" not in log
    assert "0 of 2" in table
    assert pd.read_csv("runs/FrozenLake-v1/summary.csv").runs.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("RichObsGird-v0 --agents random", "did you mean 'RichObsGrid-v0'"),
        ("FrozenLake-v1 --agents spectral-ucr", "did you mean 'spectral-ucrl'"),
        ("FrozenLake-v1", "name at least one agent"),
        ("FrozenLake-v1 --agents random,random", "two agents are called 'random'"),
        ("FrozenLake-v1 --agents nowhere:Agent", "No module named 'nowhere'"),
        ("FrozenLake-v1 --agents latent_agents.random_agent:RandomAgnt", "did you mean 'RandomAgent'"),
        ("FrozenLake-v1 --agents random,lin-ucb", "lin-ucb cannot run on FrozenLake-v1"),
        ("FrozenLake-v1 --agents random --env-arg slippery=false", "did you mean 'is_slippery'"),
        ("FrozenLake-v1 --agents random --env-arg map_name", "expected name=value"),
        ("FrozenLake-v1 --agents random --agent-arg gamma=1", "agent's name first"),
        ("FrozenLake-v1 --agents random --agent-arg ppo.gamma=1", "unknown agent of this study 'ppo'"),
        ("FrozenLake-v1 --agents random --agent-arg random.gamma=1", "unknown random argument 'gamma'"),
        ("FrozenLake-v1 --agents random --agent-arg random.seed=1", "seed"),
        ("FrozenLake-v1 --agents random --steps 0", "steps must be a whole number"),
        ("FrozenLake-v1 --agents random --steps 1e99", "steps must be a whole number"),
        ("FrozenLake-v1 --agents random --seeds 3,3", "listed twice"),
        ("FrozenLake-v1 --agents random --seeds 9-3", "a seed must be"),
        ("FrozenLake-v1 --agents random --seeds 0-999999999999", "100,000 seeds"),
        ("FrozenLake-v1 --agents random --seeds 60000 --sweep is_slippery=true,false", "120,000 runs"),
        ("FrozenLake-v1 --agents random --jobs 0", "jobs"),
        ("FrozenLake-v1 --agents random --per tasks", "set or sweep"),
        ("RichObsGrid-v0 --agents random --sweep size=3,3", "no two that read the same"),
        ("RichObsGrid-v0 --agents random --sweep size=3,4 --env-arg size=5", "both set and swept"),
        ("RichObsGrid-v0 --agents random --sweep size=3,-1", "cannot make RichObsGrid-v0 (size=-1)"),
        ("RichObsGrid-v0 --agents random --env-arg transitions=[[[0.5]]] --env-arg rewards=[[1]]", "sum"),
        ("regret-against-id", "did you mean 'regret-against-ids'"),
        ("missing.toml", "missing.toml"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, arguments, message):
    status, table, log = run(f"compare {arguments}")
    assert (status, table, log.count("\n")) == (2, "", 1)
    assert message in log
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('env = "FrozenLake-v1"\nstep = 5', "did you mean 'steps'"),
        ('agents = ["random"]', "`env` is missing"),
        ("env = FrozenLake", "line 1"),
        ('env = "FrozenLake-v1"\nagents = ["random"]\nper = ["a"]', "per must be"),
        ('env = "FrozenLake-v1"\nagents = [1]', "an agent must be"),
        ('env = "FrozenLake-v1"\nagents = ["random"]\nsweep = {map_name = "4x4"}', "needs a list"),
    ],
)
def test_a_bad_study_file_is_refused(run, text, message):
    Path("s.toml").write_text(text, encoding="utf-8-sig")
    status, _, log = run("compare s.toml")
    assert status == 2
    assert message in log


def test_report_refuses_another_folder(run):
    assert "has no study.json" in run("report .")[2]


@pytest.mark.parametrize("name", ["linucb", "LinUCB", "lin_ucb"])
def test_agent_names_match_loosely(name):
    assert find_agent(name).__name__ == "LinUCB"


def test_the_class_name_finds_an_agent_too():
    assert find_agent("random-agent") is find_agent("random")


def test_values_are_read_as_literals_or_text():
    texts = ["a=7", "b=1e-3", "c=False", "d=null", "e=[[1, 2]]", "f=data/x=1.csv", "g=007", 'h={"x": true}']
    values = [7, 0.001, False, None, [[1, 2]], "data/x=1.csv", "007", {"x": True}]
    assert list(parse_assignments(texts).values()) == values
    assert parse_values("[1, 2],[3]") == [[1, 2], [3]]
    assert parse_values("fresh, 2,TRUE") == ["fresh", 2, True]


@pytest.mark.parametrize("name", shipped_studies())
def test_the_shipped_studies_pass_the_checks_before_a_run(name):
    planned = plan(checked_study(**{"per": None, **read_study(name), "seeds": 1}))
    refuse_misfits(planned)
    assert len({slot.key for slot, _ in planned}) == len(planned) > 1


def test_a_shipped_study_runs_by_name_and_as_the_copy_that_list_prints(run):
    options = "--agents random --steps 20 --seeds 1"
    assert run(f"compare regret-against-ids {options}")[0] == 0
    Path("regret-against-ids.toml").write_text(run("list regret-against-ids")[1])
    assert "Runs: 0 to do, 5 already done" in run(f"compare regret-against-ids.toml {options}")[2]
    assert Path("runs/regret-against-ids/sweep.png").exists()


def test_help_and_list_load_nothing_heavy():
    script = """
import sys
from latent_gym.cli import main
statuses = [main(words) for words in (["--help"], ["compare", "--help"], ["list"])]
print(statuses, sys.modules.keys() & {"numba", "scipy", "pandas", "sklearn", "matplotlib", "torch"})
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.endswith("[0, 0, 0] set()\n")
    assert "RichObsGrid-v0" in printed
    assert "Acts at random" in printed


def test_list_describes_one_env(run):
    status, text, _ = run("list richobstrap-v0")
    assert status == 0
    assert "## Arguments" in text
    assert "ids_per_state=5" in text


def test_code_that_exits_is_an_error_and_not_a_silent_success(run):
    Path("script.py").write_text("raise SystemExit(0)")
    assert "cannot import 'script'" in run("compare FrozenLake-v1 --agents script:Agent")[2]
    Path("quitter.py").write_text("def make(*spaces, seed):\n    raise SystemExit(0)")
    assert run("compare FrozenLake-v1 --agents quitter:make --steps 5 --seeds 1")[0] == 1
