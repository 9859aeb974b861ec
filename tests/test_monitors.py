"""Monitor files, as Stable-Baselines3 and spreadsheets write them."""

from collections import Counter
from pathlib import Path

import pytest

import neural_voql as nv
from neural_voql.experiments.reports.sources import read_runs

pytestmark = pytest.mark.usefixtures("here")

NOTE = '#{"t_start": 100.5, "env_id": "CartPole-v1"}\n'
HEAD = NOTE + "r,l,t\r\n"
ROWS = "-1.5,10,0.25\r\n7,20,2.5\r\n"


def curves(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_runs(["."])[0]


@pytest.mark.parametrize(
    "text",
    [
        HEAD + ROWS,
        HEAD + ROWS.rstrip(),
        HEAD + ROWS + "12,3",
        "\ufeff" + (HEAD + ROWS).replace("\r\n", "\r"),
        HEAD + "-1.5,10,0.25\n \n,,\n" + HEAD + "7,20.0,2.5\n",
        NOTE + "T, extra, L , R\n0.25, x, 10, -1.5\n2.5, y, 20, 7\n",
        (NOTE + 'r,l,t,town\n-1.5,10,0.25,"Zürich; CH"\n7,20,2.5,Genève\n').encode("cp1252"),
        '"#{""t_start"": 100.5";" ""env_id"": ""CartPole-v1""}";\nr;l;t\n-1,5;10;0,25\n7;20;2,5\n',
        '#{"t_start": 100.5\t "env_id": "CartPole-v1"}\t\nr\tl\tt\n-1.5\t10\t0.25\n7\t20\t2.5\n',
        NOTE + '"r";"l";"t"\n"-1.5";"10";"0.25"\n"7";"20";"2.5"\n',
    ],
)
def test_each_form_of_a_file_gives_the_same_curve(text):
    (curve,) = curves({"monitor.csv": text})
    assert (curve.task, curve.label) == ("CartPole-v1", "monitor")
    assert [curve.steps.tolist(), curve.returns.tolist(), curve.seconds.tolist()] == [[10, 30], [-1.5, 7], [0.25, 2.5]]


@pytest.mark.parametrize(
    "text", [ROWS, "r,l,t\n" + ROWS, "-1,5;10;0,25\n7;20;2,5\n", "-1.5,10,0.25,True\n7,20,2.5,False"]
)
def test_append_mode_writes_no_head(text):
    (curve,) = curves({"ppo/Acrobot-v1_1/monitor.csv": text})
    assert (curve.task, curve.label, curve.returns.tolist()) == ("Acrobot-v1", "ppo", [-1.5, 7])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "nan,1,1\n", "Line 3 of monitor.csv: r must be finite"),
        (HEAD + "1,1\n1,1,1\n", "Line 3 of monitor.csv: t must be a plain number"),
        (NOTE + "r;l;t\n1,234;1;0.5\n", "Line 3 of monitor.csv: r must be a plain number, not '1,234'"),
        (NOTE + "r;l;t\n1;1,234;1\n", "Line 3 of monitor.csv: l must be a count"),
        ('#{"t_start": \n' + ROWS, "# line of monitor.csv is not the JSON"),
        (HEAD + "#N/A,1,1\n" + ROWS, "Line 3 of monitor.csv: r must be a plain number"),
        ("My results\n" + ROWS, "not a CSV table"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(nv.UsageError, match=message):
        curves({"monitor.csv": text})


def episodes(value, times):
    return "".join(f"{value},1,{time}\n" for time in times)


def test_episodes_keep_their_order_over_a_restart():
    (curve,) = curves({"monitor.csv": HEAD + episodes(0, range(1, 61)) + episodes(100, range(1, 21))})
    assert curve.score == 100
    assert curve.seconds.tolist() == list(range(1, 81))


def test_copies_are_merged_within_each_start():
    first = HEAD + episodes(0, [2, 50]) + episodes(1, [3, 4]) + episodes(2, [1])
    second = episodes(0, [5]) + episodes(1, [1, 6]) + episodes(2, [2])
    (curve,) = curves({"0.monitor.csv": first, "1.monitor.csv": second})
    assert curve.returns.tolist() == [0, 0, 0, 1, 1, 1, 1, 2, 2]
    assert curve.seconds.tolist() == [2, 5, 50, 51, 53, 54, 56, 57, 58]


@pytest.mark.parametrize(
    ("prefixes", "runs"),
    [
        ("lr_1e-3/ lr_1e-4/ lr_1e-5/", {"lr_1e-3": 1, "lr_1e-4": 1, "lr_1e-5": 1}),
        ("batch_32/ batch_64/ depth/1/ depth/2/", {"batch_32": 1, "batch_64": 1, "depth/1": 1, "depth/2": 1}),
        ("lr_1e-3/0/ lr_1e-3/1/ lr_1e-4/0/", {"lr_1e-3": 2, "lr_1e-4": 1}),
        ("n_1_seed0/ n_1_seed1/ seed=3/n_2/ seed=4/n_2/ x/run-1/ x/run-2/", {"n_1": 2, "n_2": 2, "x": 2}),
        ("PPO_1/ PPO_2/ a/CartPole-v1_1/ a/CartPole-v1_2/", {"PPO": 2, "a": 2}),
        ("a/ppo. a/dqn. a/lr_1e-3. a/lr_1e-4.", {"a/ppo": 1, "a/dqn": 1, "a/lr_1e-3": 1, "a/lr_1e-4": 1}),
        ("a/0. a/1. b/env_0. b/env_1. c/seed1. c/seed2.", {"a": 1, "b": 1, "c": 2}),
        ("a/train_0. a/train_1. a/eval_0.", {"a/train": 1, "a/eval": 1}),
    ],
)
def test_only_seeds_are_pooled(prefixes, runs):
    found = curves({f"{prefix}monitor.csv": HEAD + ROWS for prefix in prefixes.split()})
    assert Counter(curve.label for curve in found) == runs


def test_tasks_in_one_folder_stay_apart():
    found = curves({"0.monitor.csv": HEAD + ROWS, "1.monitor.csv": HEAD.replace("CartPole", "Acrobot") + ROWS})
    assert [(curve.task, len(curve.steps)) for curve in found] == [("CartPole-v1", 2), ("Acrobot-v1", 2)]
