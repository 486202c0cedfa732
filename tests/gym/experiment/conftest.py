import importlib
import shutil
import sys
import time
from pathlib import Path

import pytest


@pytest.fixture
def toys(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("toys.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("toys")
    del sys.modules["toys"]


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return found

    return wait


@pytest.fixture
def no_report(monkeypatch):
    """Drawing is most of the cost of a small study."""
    monkeypatch.setattr("latent_gym.experiment.comparison.write_report", lambda results, folder: None)
