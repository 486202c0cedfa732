import os
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from latent_gym import compare


def test_a_sweep_covers_every_combination(toys):
    sweep = {"scale": [1, 4], "fixed.action": [0, 1, 2]}
    results = compare(toys.Coins, [toys.Fixed, toys.Dice], steps=100, seeds=2, sweep=sweep)
    fixed = results.summary.dropna(subset="Fixed.action")
    assert (len(results.summary), len(fixed), len(results.runs)) == (8, 6, 16)
    assert fixed.regret.tolist() == (25 * fixed.scale * (2 - fixed["Fixed.action"])).tolist()
    by_scale = next(axes for axes in results.plot_sweep().axes if axes.get_xlabel() == "scale")
    (line,) = (line for line in by_scale.lines if line.get_label() == "Fixed (action=1)")
    assert line.get_xydata().tolist() == [[1, 25], [4, 100]]


def test_per_scales_the_steps_and_divides_the_sums(toys):
    results = compare(toys.Coins, toys.Examined, steps=10, seeds=1, sweep={"scale": [2, 5]}, per="scale")
    assert results.summary.steps.tolist() == [20, 50]
    assert results.summary.regret.tolist() == [10, 25]
    assert results.curves.groupby("scale").step.max().tolist() == [10, 10]


def test_differences_are_paired_by_seed(toys):
    results = compare(toys.Coins, [toys.Fixed, toys.Dice], steps=200, seeds=8)
    gaps = results.runs.pivot(index="seed", columns="agent", values="regret").eval("Dice - Fixed")
    (row,) = results.differences.itertuples()
    assert (row.agent, row.baseline, row.wins, row.pairs) == ("Dice", "Fixed", 8, 8)
    assert row.low < row.difference == pytest.approx(gaps.mean())
    assert row.difference < row.high < 0


def test_without_regret_the_metric_is_the_late_return():
    class Growing(gym.Env):
        """Episode n lasts two steps and pays n at each."""

        observation_space = action_space = gym.spaces.Discrete(1)
        steps = 0

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            self.steps += 1
            return 0, (self.steps + 1) // 2, self.steps % 2 == 0, False, {}

    results = compare(Growing, "random", steps=2000, seeds=1)
    assert results.metric == "return"
    assert results.summary["return"][0] == 2 * np.arange(901, 1001).mean()
    assert np.isnan(results.summary.regret[0])


def test_without_finished_episodes_the_metric_is_the_reward(toys):
    results = compare("CliffWalking-v1", toys.Fixed, steps=100, seeds=1)
    assert (results.metric, results.summary.reward[0]) == ("reward", -100)


def test_diagnostics_are_taken_between_steps_for_agents_that_have_them(toys):
    table = compare(toys.Coins, [toys.Fixed, toys.Examined], steps=700, seeds=1).diagnostics
    table = table[table.diagnostic == "steps"]
    assert set(table.agent) == {"Examined"}
    assert table.step.tolist() == table.value.tolist() == [1, 2, 5, 10, 20, 50, 100, 200, 500, 700]


def test_a_study_in_which_everything_fails_still_gets_its_report(toys):
    compare(toys.Coins, toys.Broken, steps=5, seeds=2, sweep={"scale": [1, 2]}, out="out")
    assert "4 of 4 runs failed" in Path("out/report.html").read_text()
    assert pd.read_csv("out/summary.csv").missing.tolist() == [2, 2]


@pytest.fixture
def page(toys):
    agents = {"<script>alert(1)</script>": toys.Fixed, r"=1+1 $\oops$": toys.Dice, "_broken": toys.Broken}
    compare(toys.Coins, agents, steps=50, seeds=6, out="out")
    return Path("out/report.html").resolve()


def test_users_text_stays_text_in_the_page_and_the_tables(page):
    text = page.read_text()
    assert "&lt;script&gt;alert(1)" in text
    assert "&lt;b&gt;lost my marbles" in text
    assert pd.read_csv("out/summary.csv").agent[1].startswith("'=1+1")
    assert text.count("src=") == text.count('src="data:image/png') == 1


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_reads_the_page(page, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = ["chromium", *flags.split(), offline, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert '<td>&lt;script&gt;alert(1)&lt;/script&gt;</td><td class="number">25</td>' in shown
    assert "<script" not in shown
    assert "latent_gym.compare(" in shown
