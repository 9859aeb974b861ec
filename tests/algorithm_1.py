"""Algorithm 1 of the VOQL paper, line by line, for a linear class on a finite MDP. It shares no code with the agent."""

import numpy as np

L = 2


class Algorithm1:
    """`phi[x, a]` is a feature vector, and `constants(t)` gives the parameters of episode t. Steps count from 0."""

    def __init__(self, phi, horizon, constants):
        self.phi, self.H, self.constants, self.t = phi, horizon, constants, 0
        self.data = [[] for _ in range(horizon)]  # Line 3. A row is (x, a, r, x′, σ̄).
        self.deciding_terms = set()

    def covariance(self, h, weighted):  # Lemma 7
        total = self.c.ridge * np.eye(self.phi.shape[2])
        for x, a, _, _, sigma in self.data[h]:
            total += np.outer(self.phi[x, a], self.phi[x, a]) / (sigma**2 if weighted else 1)
        return total

    def solve(self, h, target, weighted):
        total = np.zeros(self.phi.shape[2])
        for x, a, r, following, sigma in self.data[h]:
            total += self.phi[x, a] * target(r, following) / (sigma**2 if weighted else 1)
        return self.phi @ np.linalg.solve(self.covariance(h, weighted), total)

    def D(self, h, weighted):
        return np.sqrt(np.einsum("xai,ij,xaj->xa", self.phi, np.linalg.inv(self.covariance(h, weighted)), self.phi))

    def begin_episode(self):
        self.t += 1
        self.c = c = self.constants(self.t)
        self.f = f = {j: {self.H: np.zeros(self.phi.shape[:2])} for j in (1, 2, -2)}  # Line 5
        self.fit_minus_2, self.g, self.switched = {}, {}, False
        for h in reversed(range(self.H)):

            def backup(j, h=h):
                return lambda r, x: r + f[j][h + 1][x].max()

            fit1 = self.solve(h, backup(1), weighted=True)
            b1 = self.D(h, weighted=True) * c.radius1
            f[1][h] = np.minimum(fit1 + b1 + c.epsilon, 1)
            fit2, self.fit_minus_2[h] = (self.solve(h, backup(j), weighted=False) for j in (2, -2))
            b2 = self.D(h, weighted=False) * c.radius2
            f[2][h] = np.minimum(fit2 + 2 * b1 + b2 + 3 * c.epsilon, 2)
            f[-2][h] = np.maximum(self.fit_minus_2[h] - b2 - c.epsilon, 0)
            self.g[h] = self.solve(h, lambda r, x: backup(2)(r, x) ** 2, weighted=False)

    def actions(self, h, x):  # Eq. 9
        self.switched |= self.f[1][h][x].max() < self.f[2][h][x].max() - self.c.threshold
        values = self.f[2 if self.switched else 1][h][x]
        return np.flatnonzero(values >= values.max() - 1e-9)

    def record(self, h, x, a, r, following):
        c, z = self.c, (x, a)
        doubt = self.D(h, weighted=False)[z] * c.hidden + 2 * (1 + L) * c.epsilon
        variance = 4 if self.t == 1 else min(4, self.g[h][z] - self.fit_minus_2[h][z] ** 2 + doubt)  # Eq. 4
        terms = {  # Eq. 12
            "σ": np.sqrt(max(variance, 0)),
            "α": c.alpha,
            "gap": np.sqrt(c.per_gap * max(self.f[2][h][z] - self.f[-2][h][z], 0)),
            "width": np.sqrt(c.per_width * self.D(h, weighted=True)[z]),
        }
        self.deciding_terms.add(max(terms, key=terms.get))
        self.data[h].append((x, a, r, following, max(terms.values())))
        return max(terms.values())
