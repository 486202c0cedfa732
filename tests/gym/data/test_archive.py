import datetime as dt

import numpy as np
import pytest
from gymnasium import spaces

from latent_gym.data.archive import ArchiveError, load_archive, save_archive


def test_values_keep_their_types(tmp_path):
    content = {
        "plain": [1, 2.5, "007", None, True, float("inf"), 2**70],
        "keys": {1: (2, 3), "1": frozenset([4]), (5, "a"): b"\x00\xff"},
        "day": dt.date(2020, 2, 29),
        "space": spaces.Dict(b=spaces.Discrete(3, start=-1), a=spaces.Tuple([spaces.Box(0, 1, (2,))])),
    }
    rng = np.random.default_rng(1)
    save_archive(tmp_path / "x", "Kind", 1, content | {"rng": rng, "array": np.eye(2, dtype=np.uint8)})
    loaded = load_archive(tmp_path / "x", "Kind", 1)
    assert loaded.pop("rng").random() == rng.random()
    assert loaded.pop("array").dtype == np.uint8
    assert loaded == content


def test_a_failed_save_keeps_the_old_file(tmp_path):
    save_archive(tmp_path / "x", "Kind", 1, {"a": 1})
    for value in object(), np.array([object()]):
        with pytest.raises((TypeError, ValueError)):
            save_archive(tmp_path / "x", "Kind", 1, {"a": value})
    assert load_archive(tmp_path / "x", "Kind", 1) == {"a": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["x"]


def test_other_kinds_and_later_versions_are_named(tmp_path):
    save_archive(tmp_path / "x", "Kind", 2, {})
    with pytest.raises(ArchiveError, match="holds a Kind, not a Other"):
        load_archive(tmp_path / "x", "Other", 2)
    with pytest.raises(ArchiveError, match="format version 2"):
        load_archive(tmp_path / "x", "Kind", 1)


def test_truncated_altered_and_foreign_files(tmp_path):
    save_archive(tmp_path / "x", "Kind", 1, {"a": np.arange(1000)})
    whole = (tmp_path / "x").read_bytes()
    np.savez(tmp_path / "foreign.npz", a=np.arange(3))
    flipped = whole[:4000] + bytes([whole[4000] ^ 1]) + whole[4001:]
    for content in b"", b"text", whole[:-30], whole[:500], flipped, (tmp_path / "foreign.npz").read_bytes():
        (tmp_path / "x").write_bytes(content)
        with pytest.raises(ArchiveError, match="damaged or was not saved by latent-gym"):
            load_archive(tmp_path / "x", "Kind", 1)
