import importlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from latent_gym import compare
from latent_gym.data.archive import load_archive
from latent_gym.experiment.results import Results

pytestmark = pytest.mark.usefixtures("no_report")


def stored(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder, "runs").glob("[!.]*.npz")}


def stoppable(options):
    return subprocess.Popen(
        [sys.executable, "-m", "latent_gym", "compare", "toys:Coins", *options.split()],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Background jobs ignore it.
    )


def test_only_new_runs_are_done_and_the_results_equal_a_fresh_study(toys):
    compare(toys.Coins, [toys.Dice], steps=100, seeds=2, out="out")
    first = stored()
    resumed = compare(toys.Coins, [toys.Fixed, toys.Dice], steps=100, seeds=3, out="out")
    assert len(stored()) == 6
    assert first.items() <= stored().items()  # A repeated run would differ in its CPU time.
    assert resumed.curves.equals(compare(toys.Coins, [toys.Fixed, toys.Dice], steps=100, seeds=3).curves)
    assert Results.load("out").summary.equals(resumed.summary)


@pytest.mark.parametrize(
    ("change", "regret"),
    [({"steps": 20}, 10), ({"env_args": {"scale": 3}}, 15), ({"agent_args": {"Fixed": {"action": 2}}}, 0)],
)
def test_changed_settings_neither_reuse_nor_overwrite(toys, change, regret):
    study = {"env": toys.Coins, "agents": toys.Fixed, "steps": 10, "seeds": 1, "out": "out"}
    compare(**study)
    first, (earlier,) = stored(), Path("out/history").iterdir()
    assert compare(**study | change).summary.regret[0] == regret
    assert first.items() < stored().items()
    assert Results.load(earlier).summary.regret[0] == 5


def test_other_peoples_files_are_not_overwritten(toys):
    Path("summary.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"summary\.csv that `compare` did not write"):
        compare(toys.Coins, toys.Fixed, out=".")
    assert Path("summary.csv").read_text() == "mine"


def test_an_edited_agent_runs_again(toys):
    study = {"env": toys.Coins, "agents": toys.Fixed, "steps": 10, "seeds": 1, "out": "out"}
    assert compare(**study).summary.regret[0] == 5
    toys.Fixed.act = lambda self, obs: 2
    assert compare(**study).summary.regret[0] == 0


def test_a_run_is_stored_with_its_settings_and_versions(toys):
    compare(toys.Coins, toys.Fixed, steps=10, seeds=[7], agent_args={"Fixed": {"action": 1}}, out="out")
    content = load_archive(Path("out/runs", *stored()), "Run", 1)
    expected = {"agent": "toys:Fixed", "agent_args": {"action": 1}, "env_args": {"model_seed": 7}, "seed": 7}
    assert expected.items() <= content["settings"].items()
    assert {"python", "latent-gym", "gymnasium", "numpy"} <= content["versions"].keys()


def test_a_damaged_run_is_done_again(toys, caplog):
    first = compare(toys.Coins, toys.Dice, steps=50, seeds=2, out="out")
    path = Path("out/runs", min(stored()))
    path.write_bytes(path.read_bytes()[:200])
    assert Results.load("out").summary.missing[0] == 1
    assert compare(toys.Coins, toys.Dice, steps=50, seeds=2, out="out").curves.equals(first.curves)
    assert "damaged" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [(json.dumps({"format_version": 2}), "upgrade"), ("[1", "damaged"), ("[]", "damaged")],
)
def test_a_foreign_manifest_is_refused(tmp_path, text, message):
    (tmp_path / "study.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        Results.load(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
@pytest.mark.parametrize(("stop", "jobs"), [("SIGKILL", "2"), ("SIGINT", "1")])
def test_stopping_loses_only_the_runs_in_flight(toys, wait_until, stop, jobs):
    # With two jobs the held run comes first, so the other one finishes out of order.
    agents = "toys:Waiting,toys:Dice" if jobs == "2" else "toys:Dice,toys:Waiting"
    Path("hold").touch()
    with stoppable(f"--agents {agents} --steps 50 --seeds 1 --jobs {jobs} --out out") as process:
        try:
            wait_until(lambda: stored() and any(Path().glob("waiting-*")))
        finally:
            os.killpg(process.pid, getattr(signal, stop))
        errors = process.communicate()[1].decode()
    if stop == "SIGINT":
        assert (process.returncode, "Interrupted" in errors, "Traceback" in errors) == (130, True, False)
    survivors = stored()
    assert Results.load("out").runs.agent.tolist() == ["Dice"]
    Path("hold").unlink()
    resumed = compare("toys:Coins", agents, steps=50, seeds=1, out="out")
    assert resumed.curves.equals(compare("toys:Coins", agents, steps=50, seeds=1).curves)
    assert len(stored()) == 2
    assert survivors.items() < stored().items()


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_package_that_is_edited_and_reloaded_runs_again(toys, jobs, caplog):
    source = Path(f"lab{jobs}/__init__.py")
    source.parent.mkdir()
    source.write_text("import toys\nclass Mine(toys.Fixed):\n    def act(self, obs): return 0")
    study = {"env": toys.Coins, "agents": f"lab{jobs}:Mine", "steps": 10, "seeds": 1, "out": "out"}
    assert compare(**study, jobs=jobs).summary.regret[0] == 5
    (earlier,) = Path("out/history").iterdir()
    source.write_text(source.read_text().replace("return 0", "return 1 + 1"))
    importlib.reload(sys.modules[f"lab{jobs}"])
    with caplog.at_level("INFO", "latent_gym"):
        assert compare(**study, jobs=jobs).summary.regret[0] == 0
    assert f"Code or data behind the runs has changed. The earlier study is kept as {earlier}" in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_ctrl_c_with_many_runs_queued_prints_no_traceback(toys, wait_until):
    Path("hold").touch()
    with stoppable("--agents toys:Waiting --seeds 300 --jobs 2") as process:
        try:
            wait_until(lambda: len(list(Path().glob("waiting-*"))) == 2)
        finally:
            os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate()[1].decode()
    assert process.returncode == 130
    assert "Traceback" not in errors
