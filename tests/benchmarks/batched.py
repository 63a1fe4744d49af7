"""The baseline: a study as a skilled NumPy user would write it, a batch of data sets at a time.

A fixed X is decomposed once, differencing is done by slices, and a restriction is solved before the loop.
The settings come from the parsed experiment, and all the arithmetic is this file's own.
"""

import numpy as np

from ridgedist.distributions import student_quantile

INTERVALS = ("coverage", "interval_length", "rejection_rate")
PAPER = ["OLS", "HK", "HKB", "LW", "MI1_tables", "MI2_tables"]


def draw_errors(rng, law, shape, first_predictor):
    if law.t_df:
        return rng.standard_t(law.t_df, shape) * np.sqrt(1 - 2 / law.t_df)
    if law.skewness:
        size = 4 / law.skewness**2
        return (rng.standard_gamma(size, shape) - size) * (law.skewness / 2)
    if law.phi:
        errors = rng.standard_normal(shape[::-1])
        errors[1:] *= np.sqrt(1 - law.phi**2)
        for row in range(1, len(errors)):
            errors[row] += law.phi * errors[row - 1]
        return errors.T
    errors = rng.standard_normal(shape)
    if law.strength:
        errors *= np.sqrt(1 - law.strength + law.strength * first_predictor**2)
    if law.outliers:  # rows are exchangeable, so the first ones will do
        errors[:, : int(law.outliers)] = law.outlier_shift + law.outlier_scale * errors[:, : int(law.outliers)]
    return errors


def reduce(design, rows):
    """Difference or centre along axis 1."""
    if design.order:
        return sum(w * rows[:, lag : lag + design.rows] for lag, w in enumerate(design.model.difference))
    return rows - rows.mean(axis=1, keepdims=True) if design.centred else rows


def decomposed(rng, design, x_scale, batch):
    model, law = design.model, design.law
    root = np.linalg.cholesky(model.predictors.covariance_at(model.p, design.rho))
    z = rng.standard_normal((batch, design.n, model.p))
    z[:, : int(law.x_outliers)] *= law.x_outlier_scale
    x = z @ (x_scale * root.T)
    if model.predictors.means(model.p).any():
        x += model.predictors.means(model.p)
    if model.restriction:
        x = x @ design.space.basis
    x = reduce(design, x)
    if model.scale != "none":
        x /= np.sqrt(np.einsum("bnp,bnp->bp", x, x))[:, None]
    lam, vectors = np.linalg.eigh(x.mT @ x)
    vectors *= np.copysign(1, vectors[:, -1:])
    return x, z[..., 0], lam, vectors


def divisor(design, x, lam, vectors):
    """Of the residual sum of squares. Under differencing the unbiased one is rows - tr(D'HD)."""
    if design.df:
        return design.df
    back = np.zeros((len(x), design.n, design.p))
    for lag, w in enumerate(design.model.difference):
        back[:, lag : lag + design.rows] += w * x
    return design.rows - (np.einsum("bij,bij->bj", back.mT @ back @ vectors, vectors) / lam).sum(axis=1)


def cell(design, level, replications, fixed_ks=None, measures=()):
    """The means of the loss, and of any other measures, for the first paper's six rules or for `fixed_ks`."""
    rng = np.random.default_rng(0)
    model, p, sigma = design.model, design.p, np.sqrt(level.error_variance)
    batch = int(np.clip(2_000_000 // (design.n * model.p), 1, min(1000, replications)))
    smooth = design.smooth() if model.smooth else None
    totals, done = {}, 0
    while done < replications:
        if model.redraw or not done:
            x, first, lam, vectors = decomposed(rng, design, level.x_scale, batch if model.redraw else 1)
            df = divisor(design, x, lam, vectors) if fixed_ks is None else 1
        if model.coefficients == "random":
            beta = rng.standard_normal((batch, p))
            beta /= np.linalg.norm(beta, axis=1, keepdims=True)
        elif isinstance(model.coefficients, str):
            beta = vectors[..., -1 if model.coefficients == "largest-eigenvector" else 0]
        else:
            beta = design.beta.T @ design.space.basis
        errors = sigma * draw_errors(rng, design.law, (batch, design.n), first)
        y = reduce(design, errors if smooth is None else errors + smooth)
        y = y + (x @ beta[0] if len(beta) == 1 else (x @ beta[..., None])[..., 0])
        if model.redraw:
            moment, truth = (y[:, None] @ x @ vectors)[:, 0], (beta[:, None] @ vectors)[:, 0]
        else:
            moment, truth = y @ x[0] @ vectors[0], beta @ vectors[0]
        alpha = moment / lam
        explained = np.einsum("bp,bp->b", moment, alpha)
        s2 = (np.einsum("bn,bn->b", y, y) - explained) / df
        hkb, lw = p * s2 / np.einsum("bp,bp->b", alpha, alpha), p * s2 / explained
        boost = alpha.max(axis=1) / lam[:, 0]
        rules = np.stack([0 * s2, s2 / (alpha**2).max(axis=1), hkb, lw, hkb * boost, lw * boost])[..., None]
        k = rules if fixed_ks is None else np.reshape(fixed_ks, (-1, 1, 1))
        inverse = 1 / (lam + k)
        error = moment * inverse - truth
        found = {"mse": np.einsum("ebp,ebp->eb", error, error)}
        if "bias" in measures:
            found["bias"] = (vectors @ error.transpose(1, 2, 0)).transpose(2, 1, 0)
        if "prediction_error" in measures:
            found["prediction_error"] = np.einsum("ebp,ebp->eb", lam * error, error) / design.rows
        if "beats_baseline" in measures:
            found["beats_baseline"] = found["mse"] < found["mse"][0]
        if "absolute_error" in measures:
            found["absolute_error"] = abs(vectors @ error.transpose(1, 2, 0)).sum(axis=1).T
        if set(INTERVALS) & set(measures):
            variance = vectors**2 @ (lam * inverse**2).transpose(1, 2, 0)
            half = (student_quantile(0.975, df) * np.sqrt(s2[:, None, None] * variance)).T
        if "coverage" in measures:
            found["coverage"] = half >= abs(vectors @ error.transpose(1, 2, 0)).T
        if "interval_length" in measures:
            found["interval_length"] = 2 * half
        if "rejection_rate" in measures:
            found["rejection_rate"] = half < abs(vectors @ (moment * inverse).transpose(1, 2, 0)).T
        for name in {"mse_exact", "mse_nominal"} & set(measures):
            found[name] = ((sigma**2 * lam + (k * truth) ** 2) * inverse**2).sum(axis=-1)
        totals = {name: totals.get(name, 0) + values.mean(axis=-1) * batch for name, values in found.items()}
        done += batch
    return {name: total / done for name, total in totals.items()}
