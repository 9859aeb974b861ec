"""Where, when and for how long the policy is evaluated during training."""

from neural_voql.runs.copies import copies_stand_alone, copy_of, unrecorded
from neural_voql.runs.episodes import Episode
from neural_voql.runs.evaluation import Evaluation, Score, scores
from neural_voql.runs.loop import Loop
from neural_voql.runs.settings import EvalSettings, RunSettings
from neural_voql.spaces import Env

_LEAST_CUT = 1000
_FEWEST_EVALUATIONS, _MOST_EVALUATIONS = 5, 20
_FEWEST_EPISODES = 5
_CHEAP = 2  # Steps of evaluation for each step of training. Without the learning, they take a fraction of its time.


def passes(interval: int, before: int, after: int) -> bool:
    """Whether a multiple of the interval was reached. Several environments advance the count in strides."""
    return before // interval < after // interval


def cut_after(episodes: list[Episode], least: int = _LEAST_CUT) -> int:
    """Without a time limit, an evaluation in training is cut at the length of the longest training episode."""
    return max([least, *(episode.length for episode in episodes)])


class Evaluator:
    """Plays on `eval_env`, or on a copy of the training environment as it is then, or else on that one itself.

    There, an evaluation that is due waits for an episode to end. A vector's episodes never end together, so those
    that are open are brought back afterwards. `as_made` says that nobody can have changed the environment.
    """

    def __init__(self, loop: Loop, run: RunSettings, eval_env: Env | None, as_made: bool) -> None:
        self.loop, self.run, self.eval_env, self.as_made = loop, run, eval_env, as_made
        # Evaluations that come more often than episodes would cost many times what the training does.
        episode = min(loop.agent.task.time_limit or 1, run.steps // _FEWEST_EVALUATIONS)
        self.every = run.eval_every or max(run.steps // _MOST_EVALUATIONS, episode, 1)
        self.before, self.cut, self.due = loop.agent.steps, _LEAST_CUT, False
        self.own = unrecorded(loop.env)
        self.copies = eval_env is None and copy_of(self.own, as_made) is not None
        if self.copies and not copies_stand_alone(self.own, as_made, loop.agent.total_time):
            self.copies = False
            loop.set_aside()

    def env(self) -> Env:
        """The one to play on now."""
        if self.eval_env is not None:
            return self.eval_env
        twin = copy_of(self.own, self.as_made) if self.copies else None
        self.copies = twin is not None
        return self.own if twin is None else twin

    def __call__(self, ended: list[Episode]) -> Evaluation | None:
        """To be called after each step, with the episodes that it ended."""
        loop, steps = self.loop, self.loop.agent.steps
        last, self.cut = steps >= self.run.steps, cut_after(ended, self.cut)
        self.due, self.before = self.due or last or passes(self.every, self.before, steps), steps
        if not self.due:
            return None
        env = self.env()
        if env is self.own and not (last or ended or (loop.lanes.count > 1 and loop.repeats)):
            return None
        self.due = False
        return Evaluation.of(self._played(env, last))

    def _played(self, env: Env, last: bool) -> list[Score]:
        """By default, episodes beyond the first few are played while they are cheap, and at the end of the run."""
        chosen, played = self.run.eval_episodes, list[Score]()
        settings = EvalSettings(episodes=EvalSettings.episodes if chosen == "auto" else chosen, max_steps=self.cut)
        for score in scores(self.loop.agent, env, settings):
            played.append(score)
            dear = sum(each.length for each in played) >= _CHEAP * self.every
            if chosen == "auto" and not last and dear and len(played) >= _FEWEST_EPISODES:
                break
        return played
