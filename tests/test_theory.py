import numpy as np
import pytest
import torch

import neural_voql as nv
from neural_voql import theory
from neural_voql.runs.episodes import Episode


def test_d_squared_of_a_finite_class_by_hand():
    """At z = 2 the gaps are 2, 4 and 2. On the point 1, with σ = 1/2, they weigh 4, 4 and 0."""
    functions = theory.FiniteClass([lambda z: 0 * z, lambda z: z, lambda z: z**2])
    assert theory.d_squared(functions, [2], [1], sigmas=0.5) == pytest.approx([4])
    assert theory.d_squared(functions, [2, 1], [], ridge=2) == pytest.approx([8, 0.5])


def test_a_table_has_the_harmonic_dimension():
    """With a bound of 1/2, the n-th visit to a cell adds 1/n."""
    visits = np.eye(2)[[0, 0, 1, 0]]
    assert theory.generalised_eluder_dimension(theory.LinearClass(0.5), visits) == pytest.approx(1 + 1 / 2 + 1 + 1 / 3)
    assert theory.generalised_eluder_dimension(theory.LinearClass(9), visits[:1], sigmas=0.01) == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_three_kinds_of_class_agree_on_a_linear_one(seed):
    rng = np.random.default_rng(seed)
    points, queries, sigmas = rng.normal(size=(5, 2)), rng.normal(size=(3, 2)), rng.uniform(0.5, 2, 5)
    exact = theory.d_squared(theory.LinearClass(1), queries, points, sigmas)
    circle = [np.array([np.cos(angle), np.sin(angle)]) for angle in np.linspace(0, 2 * np.pi, 200, endpoint=False)]
    sample = theory.FiniteClass([lambda z, theta=theta: z @ theta for theta in circle])
    assert theory.d_squared(sample, queries, points, sigmas) == pytest.approx(exact, rel=0.01)

    def regress(x, targets, weights):
        theta = torch.linalg.solve((x.T * weights) @ x + torch.eye(2) / 4, x.T @ (weights * targets))
        return x @ theta, float(theta @ theta) / 4

    assert theory.d_squared(theory.OracleClass(regress), queries, points, sigmas) == pytest.approx(exact, rel=0.02)


def test_the_linear_dimension_keeps_within_lemma_3():
    points = np.random.default_rng(0).normal(size=(400, 5))
    found = theory.generalised_eluder_dimension(
        theory.LinearClass(1), points / np.linalg.norm(points, axis=1)[:, None], 0.5
    )
    assert 5 < found < 2 * 5 * np.log(1 + 4 * 400 / (0.25 * 5))


def test_regret_and_its_exponent():
    episodes = [Episode(1, 3, 0.25, 3, 0.5), Episode(2, 6, 1.0, 3, 0.125)]
    assert theory.regret(episodes).tolist() == [0.5, 0.625]
    assert theory.regret(episodes, optimum=1).tolist() == [0.75, 0.75]
    assert theory.growth_exponent(3 * np.arange(1, 501) ** 0.4) == pytest.approx(0.4)
    assert theory.minimax_rate(3, 4, 25) == 30
    with pytest.raises(nv.UsageError, match="optimal return"):
        theory.regret([Episode(1, 3, 0.25, 3)])
    with pytest.raises(nv.UsageError, match="above 0"):
        theory.d_squared(theory.LinearClass(), [[1.0]], [[1.0]], sigmas=0)
