import copy
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from latent_gym.experiment.fingerprint import fingerprint

SOURCE = """
import functools, numpy as np
RATE = 0.1
TAGS = {"a", "b", "c"}
UNUSED = 1

@functools.cache
def helper(x):
    return x + 1

class Base:
    @property
    def size(self):
        return 5

class Agent(Base):
    def __init__(self, width=3):
        super().__init__()
        self.table = [np.zeros(width) * RATE for _ in TAGS]

    def act(self, obs):
        return helper(obs)  # A comment.
"""


def agent_from(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["Agent"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("0.1", "0.2"), ("x + 1", "x - 1"), ("return 5", "return 6"), ("width=3", "width=4"), ("zeros", "ones")],
)
def test_an_edit_that_matters_changes_it(old, new):
    assert fingerprint(agent_from(SOURCE)) != fingerprint(agent_from(SOURCE.replace(old, new)))


@pytest.mark.parametrize(("old", "new"), [("UNUSED = 1", "\n\nUNUSED = 2"), ("A comment", "Another")])
def test_other_edits_and_use_do_not(old, new):
    used = agent_from(SOURCE)
    copy.deepcopy(used()).act(1)
    assert fingerprint(used) == fingerprint(agent_from(SOURCE.replace(old, new)))


def test_it_is_the_same_in_another_process():
    script = f"{SOURCE}\nfrom latent_gym.experiment.fingerprint import fingerprint\nprint(fingerprint(Agent))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": "7"}
    )
    assert printed.decode().strip() == fingerprint(agent_from(SOURCE))


def test_values_that_print_or_compare_alike_differ():
    large, edited = np.zeros(10_000), np.zeros(10_000)
    edited[5000] = 1
    values = [1, 1.0, True, "1", [1], {1}, {1: 1}, large, edited, *map(lambda r: lambda: r, (1, 2))]
    assert len(set(map(fingerprint, values))) == len(values)


def test_the_order_of_arguments_and_locks_do_not_matter():
    assert fingerprint({"a": 1, "b": threading.Lock()}) == fingerprint({"b": threading.Lock(), "a": 1})


def test_a_path_counts_by_the_files_content(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("1")
    before = fingerprint({"path": str(path)})
    path.write_text("2")
    assert fingerprint({"path": str(path)}) != before
