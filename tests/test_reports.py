"""Reports and their statistics."""

import csv
import math
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from toys import QUICK, write_run

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.experiments.reports.statistics import chance_of_beating, interquartile_mean, median_cost
from neural_voql.runs.tables import EPISODES, Appender

pytestmark = pytest.mark.usefixtures("here")


def table(name):
    with Path("report", f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def columns(name, *wanted):
    return [tuple(row[column] for column in wanted) for row in table(name)]


def write_monitor(path, rows, env='"CartPole-v1"', start=100, tail=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lines = [f'#{{"t_start": {start}, "env_id": {env}}}', "r,l,t", *(",".join(map(str, row)) for row in rows)]
    Path(path).write_bytes(("\r\n".join(lines) + "\r\n" + tail).encode("utf-8-sig"))


def test_the_statistics_by_hand():
    assert interquartile_mean([[100, 1, 2, 3, 4, 5, 6, -50], [1] * 8]).value.tolist() == [3.5, 1]
    assert chance_of_beating([([1, 3], [1, 2])]).value == 2.5 / 4
    assert chance_of_beating([([1, 3], [1, 2]), ([9, 9], [0, 0, 0]), ([0], [1, 2])]).value == (2.5 / 4 + 1) / 2
    assert [median_cost([1, 3, None]), median_cost([1, None])] == [3, math.inf]


def test_the_intervals_cover_the_truth_about_as_often_as_they_say():
    rng = np.random.default_rng(0)
    lows, highs = interquartile_mean(rng.normal(size=(400, 20))).interval
    assert 0.9 < np.mean((lows < 0) & (highs > 0)) < 0.98
    intervals = [chance_of_beating([rng.normal(size=(2, 20))]).interval for _ in range(200)]
    assert 0.89 < np.mean([low < 0.5 < high for low, high in intervals]) < 0.99


def test_runs_are_grouped_by_what_differs(capsys):
    for seed in range(3):
        write_run(f"runs/a{seed}", [10, 480 + seed, 500], seed=seed, optimism=2)
        write_run(f"runs/b{seed}", [10, 20, 30 + seed], seed=seed, save_seconds=seed)
        write_run(f"runs/c{seed}", [0, 1], seed=seed, env="neural_voql/DeepSea-v0", env_arg={"size": 5 + seed // 2})
    assert main(["report", "runs", "runs/a0"]) == 0
    assert "3 reached 475, in a median of 200 steps" in capsys.readouterr().out
    assert columns("summary", "task", "setting", "runs", "final return", "steps to target", "seconds to target") == [
        ("CartPole-v1", "voql, optimism=2.0", "3", "500.0", "200.0", "4.0"),
        ("CartPole-v1", "voql, optimism=1.0", "3", "31.0", "inf", "inf"),
        ("neural_voql/DeepSea-v0, size=5", "voql, optimism=1.0", "2", "1.0", "", ""),
        ("neural_voql/DeepSea-v0, size=6", "voql, optimism=1.0", "1", "1.0", "", ""),
    ]
    assert columns("comparisons", "setting", "chance of beating it") == [("voql, optimism=2.0", "1.0")]
    assert {row["axis"] for row in table("curves")} == {"steps", "seconds"}
    assert Image.open("report/curves.png").height > 1000
    assert main(["report", "runs", "--target", "CartPole-v1=15"]) == 0
    assert columns("summary", "steps to target")[:2] == [("200.0",)] * 2


def test_monitor_files_are_compared_on_training_returns():
    env = gym.make("CartPole-v1")
    episodes = nv.train(nv.VOQL(env, **QUICK), env, 100, "ours", animate=False)
    write_monitor("logs/ppo/CartPole-v1_1/0.monitor.csv", [(10, 10, 2 * k + 1) for k in range(10)], tail="12,")
    write_monitor("logs/ppo/CartPole-v1_1/1.monitor.csv", [(30, 30, 2 * k + 1) for k in range(10)], start=101)
    write_monitor("logs/ppo/CartPole-v1_2/monitor.csv", [(7, 7, 1)], env="null")
    write_monitor("old/monitor.csv", [(99, 99, 1)])
    nv.report("ours", "logs", "DQN=old", target=20)
    ours, *theirs = columns("runs", "task", "setting", "steps", "final return", "steps to target", "seconds to target")
    assert float(ours[3]) == pytest.approx(np.mean([episode.total_reward for episode in episodes]))
    assert theirs == [
        ("CartPole-v1", "logs/ppo", "400.0", "20.0", "200.0", "10.0"),
        ("CartPole-v1", "logs/ppo", "7.0", "7.0", "", ""),
        ("CartPole-v1", "DQN", "99.0", "99.0", "", ""),
    ]


def test_each_task_has_its_own_kind_of_returns():
    write_run("runs/a", [0.5], env="A-v0")
    write_run("runs/b", [0.5], env="B-v0")
    write_run("runs/c", [], env="B-v0", seed=1, eval_episodes=0)
    write_run("runs/d", [0.5])
    write_monitor("runs/ppo/monitor.csv", [(-0.03, 1, 1)])
    for run in "abcd":
        Path("runs", run, "episodes.csv").write_text("episode,step,return,length,regret\n1,9,-0.03,9,\n")
    assert "B-v0, voql: -0.03 (-0.03 to -0.03) over 2 runs, in training" in str(nv.report("runs"))
    assert columns("summary", "task", "final return", "returns") == [
        ("A-v0", "0.5", "evaluation"),
        ("B-v0", "-0.03", "training"),
        *[("CartPole-v1", "-0.03", "training")] * 2,
    ]


def test_a_single_run_has_no_interval_and_no_chance():
    write_run("one", [1, 9])
    for seed in range(2):
        write_run(f"two/{seed}", [1, seed], seed=seed)
    assert "CartPole-v1, A: 9 in one run;" in str(nv.report("A=one", "B=two"))
    assert columns("summary", "low", "high") == [("", ""), ("0.0", "1.0")]
    assert {row[1:] for row in columns("curves", "setting", "low", "high") if row[0] == "A"} == {("", "")}
    assert table("comparisons") == []


def test_runs_whose_configs_look_alike_are_not_pooled():
    for seed in range(2):
        for name in ("deep", "wide"):
            write_run(f"runs/{name}/seed-{seed}", [1], seed=seed, network="<object>")
            write_run(f"runs/maze/{name}{seed}", [1], seed=seed, env=f"{name}:Maze-v0")
        write_run(f"runs/python/{'ab'[seed]}", [1], seed=seed, env="")
    nv.report("runs")
    assert sorted(columns("summary", "task", "setting", "runs")) == [
        ("CartPole-v1", "voql, runs/deep", "2"),
        ("CartPole-v1", "voql, runs/wide", "2"),
        ("deep:Maze-v0", "voql", "2"),
        ("unnamed environment", "voql", "2"),
        ("wide:Maze-v0", "voql", "2"),
    ]


def test_a_folder_of_format_1_has_no_times(request):
    shutil.copytree(request.path.parent / "fixtures" / "format-1", "runs")
    nv.report("runs")
    assert {row["axis"] for row in table("curves")} == {"steps"}


@pytest.mark.parametrize(
    "text",
    [
        b"episode,step,return,length,regret,note\n1,10,1.5,10,,caf\xe9\n2,20,2.5,10,,\n",
        b"\xef\xbb\xbfepisode;step;return;length;regret\r\n1;10;1,5;10;\r\n2;20;2,5;10;",
        b"Return\tstep\tepisode\tlength\n1.5\t10\t1\t10\n2.5\t20.0\t2\t10\n3\t3",
    ],
)
def test_episodes_that_a_spreadsheet_saved_are_read_and_carried_on(text):
    write_run("run", [], eval_episodes=0)
    Path("run/episodes.csv").write_bytes(text)
    for _ in range(2):
        nv.report("run")
        assert columns("runs", "steps", "final return") == [("20.0", "2.0")]
        Appender(Path("run"), EPISODES, 20).close()
    assert Path("run/episodes.csv").read_bytes().count(b"caf\xe9") == text.count(b"caf\xe9")


def test_a_spoilt_number_in_episodes_is_named():
    write_run("run", [], eval_episodes=0)
    Path("run/episodes.csv").write_bytes(b"episode,step,return,length,regret\n1,10,1\xff,10,\n")
    with pytest.raises(nv.UsageError, match=r"Line 2 of run.episodes\.csv: return must be a plain number"):
        nv.report("run")


def test_credentials_stay_out():
    for seed, secret in enumerate(["hunter1", "hunter2", "hunter3"]):
        arguments = {"api_key": secret, "server": {"password": secret, "size": seed // 2}}
        write_run(f"runs/api_key={secret}/seed-{seed}", [1], seed=seed, env_arg=arguments)
    write_run("runs/open", [1])
    told = str(nv.report("runs"))
    assert columns("summary", "runs") == [("2",), ("1",), ("1",)]
    assert "hunter" not in told
    assert [file.name for file in Path("report").iterdir() if b"hunter" in file.read_bytes()] == []


def test_names_stay_text():
    name = '=HYPERLINK("x") <script>$\\frac$</script>'
    write_run("run", [1, 2], env=name)
    nv.report("@me=run")
    assert columns("summary", "task", "setting") == [(f"'{name}", "'@me")]
    assert "<script>" not in Path("report/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent", "does not exist"),
        ("empty", "holds no run folder"),
        ("young", "any evaluation returns yet"),
        ("broken", "Line 3 of broken/monitor.csv: l must be a plain number, not 'long'"),
        ("run --target high", "must be a number"),
        ("run --target CartPol-v1=3", "Did you mean 'CartPole-v1'"),
        ("run --returns best", "Unknown kind of returns"),
        ("run --out run/config.toml", "Cannot write"),
    ],
)
def test_a_mistake_gets_one_line(capsys, line, message):
    Path("empty").mkdir()
    write_run("run", [1])
    write_run("young", [])
    write_monitor("broken/monitor.csv", [(1, "long", 1), (1, 1, 2)])
    assert main(["report", *line.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("report").exists()
