import logging
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import pytest
from distributed import LocalCluster

from latent_gym import compare

pytestmark = pytest.mark.usefixtures("no_report")


def test_two_jobs_give_the_results_of_one(toys):
    study = {
        "env": toys.Coins,
        "agents": [toys.Dice, "random"],
        "steps": 300,
        "seeds": 3,
        "sweep": {"scale": [1, 2]},
    }
    assert compare(**study, jobs=2).curves.equals(compare(**study).curves)


def test_an_env_registered_in_main_runs_in_workers(tmp_path):
    script = """
import gymnasium as gym, latent_gym
from gymnasium.envs.toy_text import FrozenLakeEnv

class Lake(FrozenLakeEnv):
    pass

gym.register("Lake-v0", "__main__:Lake", max_episode_steps=20)
one, two = (latent_gym.compare("Lake-v0", "random", steps=2000, seeds=2, jobs=jobs) for jobs in (1, 2))
print(one.curves.equals(two.curves), len(two.runs), two.runs.reward.sum() > 0)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "True 2 True\n", done.stderr


def test_workers_use_one_thread_and_their_log_reaches_the_caller(toys, caplog, monkeypatch):
    class Talker(toys.Fixed):
        def act(self, obs):
            from threadpoolctl import threadpool_info

            threads = {pool["num_threads"] for pool in threadpool_info()}
            logging.getLogger("latent_gym").info("%s threads, 100%% sure, in %d", threads, os.getpid())
            return 0

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with caplog.at_level(logging.INFO, "latent_gym"):
        compare(toys.Coins, Talker, steps=1, seeds=1, jobs=2)
    assert "{1} threads, 100% sure" in caplog.text
    assert f"in {os.getpid()}\n" not in caplog.text


def test_an_agent_that_raises_or_kills_its_process_loses_only_its_own_runs(toys):
    results = compare(toys.Coins, [toys.Dice, toys.Fatal, toys.Broken, toys.Fixed], steps=9, seeds=1, jobs=2)
    assert results.runs.agent.tolist() == ["Dice", "Fixed"]
    errors = results.failures.set_index("agent").error
    assert "worker process died" in errors["Fatal"]
    assert "lost my marbles" in errors["Broken"]


def test_a_failure_to_store_is_raised(toys):
    Path("out").mkdir()

    class Spoiler(toys.Fixed):
        def act(self, obs):
            Path("out/runs").touch()
            return 0

    with pytest.raises(FileExistsError):
        compare(toys.Coins, Spoiler, steps=1, seeds=3, jobs=2, out="out")


@pytest.fixture(scope="module")
def cluster():
    """Started before the fixture `toys`, so its workers know neither that module nor the working folder."""
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"allowed_failures": 1},
    ) as started:
        yield started


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_a_cluster_that_loses_a_worker_gives_the_results_of_one_job(cluster, toys, tmp_path, wait_until):
    def kill_the_waiting_worker():
        try:
            waiting = wait_until(lambda: list(tmp_path.glob("waiting-*")))
            wait_until(lambda: list(tmp_path.glob("out/runs/[!.]*.npz")))  # Stored before the sweep ends.
            process = int(waiting[0].name.partition("-")[2])
            assert process in {nanny.pid for nanny in cluster.workers.values()}
            os.kill(process, signal.SIGKILL)
        finally:
            (tmp_path / "hold").unlink()

    study = {"env": "toys:Coins", "agents": "toys:Dice,toys:Waiting,random", "steps": 200, "seeds": 3}
    study["agent_args"] = {"Waiting": {"folder": str(tmp_path)}}
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor(1) as thread:
        killing = thread.submit(kill_the_waiting_worker)
        results = compare(**study, scheduler=cluster.scheduler_address, out="out")
    killing.result()
    assert results.curves.equals(compare(**study).curves)
    assert len(list(Path("out/runs").iterdir())) == 9


def test_an_agent_that_kills_every_worker_it_meets_fails_alone(cluster, toys):
    class Fatal(toys.Fatal):
        def act(self, obs):
            time.sleep(1.5)  # Dask's nanny gives up on a worker that dies while it is still starting.
            return super().act(obs)

    results = compare(toys.Coins, [Fatal, toys.Fixed], steps=1, seeds=1, scheduler=cluster.scheduler_address)
    assert (results.failures.agent.tolist(), results.runs.agent.tolist()) == (["Fatal"], ["Fixed"])


def test_the_modules_beside_an_agent_reach_the_cluster_too(cluster, toys):
    Path("lab").mkdir()
    Path("lab/advice.py").write_text("def best(): return 2")
    Path("lab/advised.py").write_text(
        "import advice, toys\nclass Advised(toys.Fixed):\n    def act(self, obs): return advice.best()"
    )
    results = compare(
        toys.Coins, "lab/advised.py:Advised", steps=5, seeds=1, scheduler=cluster.scheduler_address
    )
    assert results.runs.regret.tolist() == [0]


def test_a_worker_with_other_source_is_not_trusted(cluster, monkeypatch):
    monkeypatch.setattr("latent_gym.experiment.pools.current_digest", lambda name: "an older release")
    results = compare("FrozenLake-v1", "random", steps=5, seeds=1, scheduler=cluster.scheduler_address)
    assert results.runs.empty
    assert "differs from this one" in results.failures.error[0]


def test_workers_that_lack_the_library_are_named_as_the_cause_and_survive(cluster, monkeypatch):
    absent = ModuleType("absent")
    exec("def work(*task): pass", vars(absent))
    monkeypatch.setitem(sys.modules, "absent", absent)
    monkeypatch.setattr("latent_gym.experiment.execution._work", absent.work)
    workers = set(cluster.scheduler.workers)
    with pytest.raises(ValueError, match="each worker needs latent-gym installed: No module named 'absent'"):
        compare("FrozenLake-v1", "random", steps=5, seeds=3, scheduler=cluster.scheduler_address)
    assert workers <= set(cluster.scheduler.workers)


def test_a_cluster_of_one_worker_still_does_the_runs(cluster, toys, wait_until):
    cluster.scale(1)
    wait_until(lambda: len(cluster.scheduler.workers) == 1)
    results = compare(toys.Coins, toys.Examined, steps=1, seeds=1, scheduler=cluster.scheduler_address)
    assert results.summary.process[0] in {nanny.pid for nanny in cluster.workers.values()}
