"""Studies with more predictors than rows, against batched NumPy that also works through XX'."""

from functools import partial

import numpy as np

import ridgedist
from tests.benchmarks.timing import Part

RHO = 0.9
KS = (0, 1, 10, 100)
BATCH = 20


def batched(kind, n, p, batches):
    """The MSE at each of KS."""
    rng, beta, losses = np.random.Generator(np.random.SFC64(0)), np.full(p, p**-0.5), []
    for _ in range(batches):
        z = rng.standard_normal((p + 1, BATCH, n))
        if kind == "toeplitz":
            for j in range(1, p):
                z[j] = RHO * z[j - 1] + (1 - RHO**2) ** 0.5 * z[j]
        else:
            z[:p] = (1 - RHO**2) ** 0.5 * z[:p] + RHO * z[p]
        x = z[:p].transpose(1, 2, 0)
        signal = x @ beta
        lam, u = np.linalg.eigh(x @ x.mT)
        along, truth = ((v[:, None] @ u)[:, 0] for v in (signal + rng.standard_normal(signal.shape), signal))
        duals = along / (lam + np.reshape(KS, (-1, 1, 1)))
        losses.append((lam * duals**2 - 2 * truth * duals).sum(axis=2).mean(axis=1) + 1)
    return np.mean(losses, axis=0)


def study(kind, n, p, replications):
    return {
        "replications": replications,
        "grid": {"n": n, "rho": RHO, "sigma2": 1},
        "models": {"m": {"p": p, "predictors": kind}},
        "define": {"ridge": {"k": KS}},
    }


def cases(quick):
    shapes = [("mcdonald-galarneau", n, p) for n, p in ((50, 500), (50, 50_000), (10, 100), (200, 400))]
    shapes += [("toeplitz", 50, 500), ("toeplitz", 100, 5000)]
    for kind, n, p in shapes[::4] if quick else shapes:
        count = 32 if quick else 10**8 // (n * max(n, p // 2 if kind == "toeplitz" else 0))
        batches = 1 if quick else max(1, 2 * 10**7 // (BATCH * n * p))
        theirs = Part(partial(batched, kind, n, p, batches), batches * BATCH / count)
        ours = partial(ridgedist.simulate, study(kind, n, p, count))
        yield f"{kind}, n = {n}, p = {p:,}: {count:,} replications", ours, "NumPy", theirs
