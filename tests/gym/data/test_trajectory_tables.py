import json

import numpy as np
import pandas as pd
import pytest

from latent_gym import read_trajectories


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "log.csv").write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
        return read_trajectories(tmp_path / "log.csv", **options)

    return read_text


def states(data):
    return {name: data.sequence(n) for n, name in enumerate(data.ids)}


def whole(data):
    actions = None if data.actions is None else [data.action_labels[code] for code in data.actions]
    return states(data), actions, None if data.rewards is None else data.rewards.tolist()


EPISODES = {"007": ["a", "NA", "b"], "7": ["b", "a"]}, ["up", "down", "up"], [1.5, 0, -2]
LISTS = [
    {"id": "7", "states": ["b", "a"], "actions": ["up"], "rewards": [-2]},
    {"id": "007", "states": ["a", "NA", "b"], "actions": ["up", "down"], "rewards": [1.5, 0]},
]
HEADER = "id,time,state,action,reward / "
FORMS = {
    "long": HEADER + "007,0,a,up,1.5 / 007,1,NA,down,0 / 007,2,b,, / 7,0,b,up,-2 / 7,1,a,,",
    "shuffled": HEADER + "7,10,a,, / 007,10,NA,down,0 / 007,11,b,, / 7,9,b,up,-2 / 007,9,a,up,1.5",
    "from R": HEADER + "007,0,a,up,1.5 / 007,1,NA,down,0 / 007,2,b,NA,NA / 7,0,b,up,-2 / 7,1,a,NA,NA",
    "last reward 0": HEADER + "007,0,a,up,1.5 / 007,1,NA,down,0 / 007,2,b,,0 / 7,0,b,up,-2 / 7,1,a,,0",
    "on arrival": HEADER + "007,0,a,, / 007,1,NA,up,1.5 / 007,2,b,down,0 / 7,0,b,, / 7,1,a,up,-2",
    "late rewards": HEADER + "007,0,a,up, / 007,1,NA,down,1.5 / 007,2,b,,0 / 7,0,b,up, / 7,1,a,,-2",
    "no time": "Episode,OBS,action,reward / 007,a,up,1.5 / 7,b,up,-2 / 007,NA,down,0 / 007,b / 7,a",
    "next states": "id;t;state;action;reward;Next State / "
    "7;0;b;up;-2;a / 007;1;NA;down;0;b / 007;0;a;up;1,5;NA",
    "wide": "who,s0,a0,r0,s1,a1,r1,s2 / 7,b,up,-2,a / 007,a,up,1.5,NA,down,0,b",
    "wide, right-aligned": "id,s10,s8,s9,a8,a9,r8,r9 / 7,a,,b,,up,,-2 / 007,b,a,NA,up,down,1.5,0",
    "lists": "\n".join(map(json.dumps, LISTS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_episodes(read, form):
    data = read(FORMS[form])
    assert whole(data) == EPISODES
    assert (data.state_labels, data.action_labels) == (["NA", "a", "b"], ["down", "up"])


@pytest.mark.parametrize("form", ["shuffled", "next states", "wide"])
def test_the_memory_limit_of_large_tables_changes_nothing(read, monkeypatch, form):
    monkeypatch.setattr("latent_gym.data.tables.table._MANY_ROWS", 0)
    assert whole(read(FORMS[form])) == EPISODES


def test_frames_keep_their_types():
    assert whole(read_trajectories(pd.DataFrame(LISTS))) == EPISODES
    frame = pd.DataFrame(
        {"Visit": [5, 5, 2, 2], "when": [1, 0, 0, 1], "page": [10, 9, 9, 9], "action": [None, 3, 4, None]}
    )
    for form in frame, frame.convert_dtypes(), frame.set_index(["Visit", "when"]):
        data = read_trajectories(form, id="visit", state="PAGE")
        assert repr(whole(data)) == "({2: [9, 9], 5: [9, 10]}, [4, 3], None)"
    wide = pd.DataFrame([[1, 2, None], [2, 2, 1]], index=["u", "v"])
    assert repr(states(read_trajectories(wide))) == "{'u': [1, 2], 'v': [2, 2, 1]}"


def test_a_last_action_and_reward_are_kept(read):
    data = read(HEADER + "1,0,a,up,0 / 1,1,b,down,9 / 2,0,a,up,1 / 2,1,b,,")
    assert whole(data) == ({"1": ["a", "b", "(end)"], "2": ["a", "b"]}, ["up", "down", "up"], [0, 9, 1])
    assert whole(read(HEADER + "1,0,a,up,0 / 1,1,b,down,9", action="", reward="")) == (
        {"1": ["a", "b"]},
        None,
        None,
    )


def test_terminations(read):
    text = "id,state,terminated / 1,a,False / 1,b,TRUE / 2,a,1 / 2,b, / 3,a,0 / 3,b,no"
    assert read(text).terminated.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("text", "options", "ids"),
    [
        ("name,age,t1,t2,t3 / u,30,a,b,a / v,41,b,b", {}, ["u", "v"]),
        (",0,1,2 / 0,a,b,a / 1,b,b,", {}, ["0", "1"]),
        ("V1,V2,V3 / a,b,a / b,b,", {}, [0, 1]),
        ("name,Jan,Feb,Mar / u,a,b,a / v,b,b,", {"wide": True}, ["u", "v"]),
        ("id,2023-12,2024-01,2024-02 / u,a,b,a / v,b,b,", {"wide": True}, ["u", "v"]),
        ("id,t1,t2,t3,t4 / u,a,b,a,NA / v,b,b,NA,NA", {"padding": "NA"}, ["u", "v"]),
        ("a b a / b b", {"header": False, "split": " "}, [0, 1]),
        ("a,b,a / b,b", {"header": False, "split": ","}, [0, 1]),
        ("v,b b / u,a b a", {"header": False, "split": " "}, ["u", "v"]),
        ("id,age,Jan,Feb,Mar,label / u,30,a,b,a,x / v,41,b,b,,y", {"state": "jan..mar"}, ["u", "v"]),
        ("""id,states / u,"['a', 'b', 'a']" / v,"b,b\"""", {"split": ","}, ["u", "v"]),
        ("a b a / b b", {"header": False, "id": ""}, [0, 1]),
        ("v,b,b / u,a,b,a", {"header": False}, ["u", "v"]),
        ("name,path / u,a > b > a / v,b>b", {"state": "path", "split": ">"}, ["u", "v"]),
        ("id,path / u,a b a / v,b b", {"split": " "}, ["u", "v"]),
        ("path / a > b > a / b > b", {"split": ">"}, [0, 1]),
        ('["a", "b", "a"] / ["b", "b"]', {}, [0, 1]),
    ],
)
def test_wide_forms(read, text, options, ids):
    assert states(read(text, **options)) == dict(zip(ids, [["a", "b", "a"], ["b", "b"]], strict=True))


@pytest.mark.parametrize(
    ("rows", "options", "order"),
    [
        ("01/02/2024,x / 01/03/2024,y", {}, "xy"),
        ("01/02/2024,x / 02/01/2024,y / 13/02/2024,z", {}, "yxz"),
        ("01/02/2024,x / 02/01/2024,y / 02/13/2024,z", {}, "xyz"),
        ("01/02/2024,x / 02/01/2024,y", {"date_order": "dmy"}, "yx"),
        ("01/02/2024,x / 02/01/2024,y", {"date_order": "mdy"}, "xy"),
        ("1,x / 2,z / 2,y / 3,w", {}, "xzyw"),
        ("3,w / 2,y / 2,z / 1,x", {}, "xzyw"),
        ("2,y / 1,x / 3,z / 2,y", {}, "xyyz"),
        ("9000000000000000000,y / -9000000000000000000,x", {}, "xy"),
    ],
)
def test_order_within_a_trajectory(read, rows, options, order):
    assert read("id,time,state / u," + rows.replace(" / ", " / u,"), **options).sequence(0) == list(order)


def test_several_time_columns(read):
    rows = " / u,14/1/2024,9:00,z / u,13/1/2024,10:00,y / u,13/1/2024,9:30,x"
    assert read("id,Date,Time,state" + rows).sequence(0) == list("xyz")
    assert read("id,day,clock,state" + rows, time=["day", "clock"]).sequence(0) == list("xyz")


def test_na_in_a_wide_table_can_be_a_state(read):
    assert read("id,t1,t2,t3 / u,a,NA,NA / v,NA,b,a").sequence(0) == ["a", "NA", "NA"]
    assert read("id,t1,t2,t3 / u,a,NA,NA", padding="").sequence(0) == ["a", "NA", "NA"]
    frame = pd.DataFrame([[1, 2, -1.0], [2, -1, -1.0]])
    assert states(read_trajectories(frame, padding=-1)) == {0: [1, 2], 1: [2]}


def test_whole_columns_that_pandas_wrote_as_floats(read):
    assert states(read(pd.DataFrame([[1, 2, None], [2, 2, 1]]).to_csv())) == {
        "0": ["1", "2"],
        "1": ["2", "2", "1"],
    }
    assert read("id,state,next_state / u,1,2.0 / u,2,3.0").sequence(0) == ["1", "2", "3"]
    assert read("id,t1,t2 / u,1,2.0 / v,2.0,2").state_labels == ["1", "2", "2.0"]


def test_columns_that_cannot_change_the_order_need_no_option(read):
    assert states(read("id,tick,label,state / u,1,x,a / u,2,x,b")) == {"u": ["a", "b"]}
    assert states(read("id,price,state / u,9,a / u,2,b", time="")) == {"u": ["a", "b"]}


def test_one_very_long_line_among_short_ones(read):
    text = " ".join(["/some/long/page/name/001"] * 100_001) + " / a b" * 20_000
    assert read(text, header=False, split=" ").lengths[:2].tolist() == [100_000, 1]


def test_both_ways_to_store_an_accent_are_one_id(read):
    assert read("id,state / Zo\u00eb,a / Zoe\u0308,b").lengths.tolist() == [1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,time,state / 1,0,a / ,1,b", {}, "the id is missing in column 'id' of data row 2"),
        ("id,time,state / 1,0,a / 1,,b", {}, "the time is missing in column 'time' of data row 2"),
        ("id,time,state / 1,1, / 1,0,b", {}, "the state is missing in column 'state' of data row 1"),
        ("id,state,note / 1,a, / ,,hello", {}, "the id is missing"),
        (HEADER + "e1,0,a,up,1 / e1,1,a,,1 / e1,2,a,,", {}, "the action is missing .*id='e1', time='1'"),
        (HEADER + "1,0,a,up,1 / 1,1,a,up,NaN / 1,2,a,,", {}, "the reward is missing .* row 2"),
        ("id,time,page / 1,0,a", {}, "no state column; its columns are 'id', 'time', 'page'"),
        ("id,time,page / 1,0,a", {"state": "pgae"}, "no column 'pgae'"),
        ("id,time,state / 1,0,a", {"state": "id", "id": "id"}, "two roles"),
        ("id,episode,state / 1,0,a", {}, "'id' or 'episode' could be the id"),
        ("id,tick,state / 1,1,a / 2,0,a / 1,0,b", {}, "no time column"),
        ("id,time,state / 1,01/02/2024,a / 1,02/01/2024,b", {}, "'01/02/2024' .* day-first or month-first"),
        ("id,time,state / 1,0,a / 1,1,b / 1,0,c / 1,1,d", {}, "same id and time"),
        ("id,state,next_state / 1,a,b / 1,c,d", {}, "a row is missing"),
        ("id,state,terminated / 1,a,1 / 1,b,0 / 1,c,0", {}, "ends an episode that goes on"),
        ("id,state,terminated / 1,a,maybe", {}, "neither true nor false"),
        ("id,time,state / 1,0,3 / 1,1,4 / Total,1,7", {}, "'Total' .* row of totals"),
        ("id,t1,t2,t3 / 1,a,b,a / 2,a,NA,NA", {}, "--padding"),
        ("id,label,tick,state / 1,0,1,a / 1,0,0,b", {}, "no time column, unless it is 'tick'"),
        ("id,t1,t2,t3 / 1,a,,b", {}, "the state is missing in column 't2'"),
        ("id,t1,t2 / 1,a,b / 2,,", {}, "the states are missing in data row 2"),
        ("id,t1,t2 / 1,a,b / 1,a,b", {}, "repeats an id"),
        ("id,s1,s2,s3,a1,a2 / 1,a,,,up,up", {}, "'a2' .* has no state"),
        ("a,b,c / b,c,a / b,a,a", {"wide": True}, "--no-header"),
        ("3,1,2 / 1,2,3 / 2,2,1", {}, "--no-header"),
        ("a,b,a / b,b", {"header": False}, "could hold ids or first states"),
        ("id,path / 1,a b", {"wide": True}, "--split"),
        ('{"id": "e1", "states": [1, 2, 3], "actions": [0]}', {}, "id='e1'.* 3 states but only 1 actions"),
        (
            '{"id": "e1", "states": [1], "actions": []} / {"id": 2, "states": [1, 2], "actions": []}',
            {},
            "only 0",
        ),
    ],
)
def test_faults_are_named(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_format_change_nothing(tmp_path, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(
        1, 2000, 150
    )  # Several of DuckDB's row groups, so that its threads could reorder them.
    frame = pd.DataFrame(
        {"id": np.repeat(np.arange(150), sizes), "state": rng.integers(300, size=sizes.sum())}
    )
    frame["time"] = np.cumsum(rng.integers(1, 9, len(frame))) / (1, 4, 1)[seed]
    shuffled = frame.sample(frac=1, random_state=seed)
    shuffled.to_csv(tmp_path / "log.tsv.gz", sep="\t", compression={"method": "gzip", "compresslevel": 1})
    data = read_trajectories((tmp_path / "log.tsv.gz", tmp_path / "log.tsv.gz", shuffled)[seed])
    np.testing.assert_array_equal(data.lengths + 1, sizes)
    np.testing.assert_array_equal(data.states, frame["state"])
