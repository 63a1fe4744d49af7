"""Every catalogue entry on one data set, in plain Python, sharing no code with the package."""

import math
from statistics import fmean, geometric_mean, harmonic_mean, median

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import brentq, minimize_scalar


class Data:
    """The terms of the literature, as lists with a place for each component."""

    def __init__(self, x, y, intercept, df, true_beta, sigma2):
        self.x, self.y, self.intercept, self.sigma2 = x, y, intercept, sigma2
        centred, response = (x - x.mean(axis=0), y - y.mean()) if intercept else (x, y)
        self.centred, self.response = centred, response
        self.n, self.p = n, p = len(x), int(np.linalg.matrix_rank(centred))
        gram = centred.T @ centred
        lam, vectors = (each[..., -p:] for each in np.linalg.eigh(gram))
        self.vectors = vectors[:, ::-1] * np.where(vectors[-1, ::-1] < 0, -1, 1)
        self.beta = np.linalg.lstsq(centred, response)[0]
        self.lam, self.alpha = lam[::-1].tolist(), (self.vectors.T @ self.beta).tolist()
        self.truth = None if true_beta is None else (self.vectors.T @ true_beta).tolist()
        self.rss = float(((response - centred @ self.beta) ** 2).sum())
        self.df = n - p - intercept if df is None else df
        self.s2 = s2 = self.rss / self.df if self.df else math.nan
        self.vif = np.diag(np.linalg.pinv(gram)) * np.diag(gram)
        self.top = top = self.lam[0]
        self.r = self.each(lambda lam, a: s2 / a**2)
        self.v = self.each(lambda lam, a: lam * s2 / ((n - p) * s2 + lam * a**2))
        self.w = self.each(lambda lam, a: top * s2 / ((n - p) * s2 + top * a**2))
        self.g = self.each(lambda lam, a: s2 / (2 * a**2 + s2 / lam))
        self.length = self.total(lambda lam, a: a**2)
        self.explained = self.total(lambda lam, a: lam * a**2)
        self.variance = self.total(lambda lam, a: s2 / lam)
        self.hk, self.hkb, self.lw = min(self.r), p * s2 / self.length, p * s2 / self.explained

    def each(self, term):
        return [term(lam, a) for lam, a in zip(self.lam, self.alpha, strict=True)]

    def total(self, term):
        return math.fsum(self.each(term))

    def ridge(self, k):
        return [lam / (lam + k) for lam in self.lam]

    def residual(self, k):
        return self.rss + self.total(lambda lam, a: lam * (a * k / (lam + k)) ** 2)

    def trace(self, k):
        return math.fsum(self.ridge(k))

    def press(self, k):
        """By refitting without each row in turn."""
        others = ~np.eye(self.n, dtype=bool)
        x, y = np.array([self.x[keep] for keep in others]), np.array([self.y[keep] for keep in others])
        x_mean, y_mean = x.mean(axis=1) * self.intercept, y.mean(axis=1) * self.intercept
        x, y = x - x_mean[:, None], y - y_mean[:, None]
        fits = np.linalg.solve(x.mT @ x + k * np.eye(x.shape[2]), x.mT @ y[..., None])[..., 0]
        return ((self.y - y_mean - ((self.x - x_mean) * fits).sum(axis=1)) ** 2).sum()

    def isrm(self, k):
        s = self.total(lambda lam, a: lam / (lam + k) ** 2)
        return self.total(lambda lam, a: (self.p * (lam / (lam + k)) ** 2 / (s * lam) - 1) ** 2)

    def loss(self, k):
        return math.fsum((f * a - t) ** 2 for f, a, t in zip(self.ridge(k), self.alpha, self.truth, strict=True))

    def risk(self, k):
        pairs = zip(self.lam, self.truth, strict=True)
        return math.fsum((self.sigma2 * lam + (k * t) ** 2) / (lam + k) ** 2 for lam, t in pairs)

    def least(self, criterion, below=22):
        """The best of a grid in log k, polished. An end that is as good stands for 0 or infinity."""
        grid = np.arange(math.log(self.lam[-1]) - below, math.log(self.top) + 22, 0.25)
        values = [criterion(math.exp(t)) for t in grid]
        best = int(np.argmin(values))
        for end, k in ((0, 0.0), (-1, math.inf)):
            if values[end] <= values[best] + 1e-13 * abs(values[best]):
                return k
        found = minimize_scalar(
            lambda t: criterion(math.exp(grid[best] + t)), bounds=(-0.25, 0.25), options={"xatol": 1e-9}
        )
        return math.exp(grid[best] + found.x)

    def root(self, function, otherwise):
        low, high = math.log(self.lam[-1]) - 40, math.log(self.top) + 40
        if function(math.exp(low)) * function(math.exp(high)) > 0:
            return otherwise
        return math.exp(brentq(lambda t: function(math.exp(t)), low, high))


def powers(values, power):
    return [value**power for value in values]


def mcdonald_galarneau(d):
    return d.root(lambda k: d.total(lambda lam, a: (a * lam / (lam + k)) ** 2) - (d.length - d.variance), 0.0)


def cule(d):
    """With a regression on each number of components, and the dense hat matrix."""
    x, y = d.centred, d.response
    gaps = {}
    for r in range(1, min(d.p, d.n - d.intercept - 1) + 1):
        scores = x @ d.vectors[:, :r]
        fit = np.linalg.lstsq(scores, y)[0]
        k = r * ((y - scores @ fit) ** 2).sum() / (d.n - r) / (fit @ fit)
        hat = np.linalg.solve(x @ x.T + k * np.eye(d.n), x @ x.T)
        gaps[k] = abs((hat * hat).sum() - r)
        if sum(d.lam[:r]) >= 0.9 * sum(d.lam):
            break
    return min(gaps, key=gaps.get)


def reml(d):
    """From the dense normal likelihood of the contrasts of y, with the error variance at its best."""
    contrasts = null_space(np.ones((1, d.n))) if d.intercept else np.eye(d.n)
    x, y = contrasts.T @ d.x, contrasts.T @ d.y

    def deviance(k):
        covariance = np.eye(len(y)) + x @ x.T / k
        return len(y) * math.log(y @ np.linalg.solve(covariance, y)) + np.linalg.slogdet(covariance)[1]

    return d.least(deviance, below=14)


def em(d):
    """The iteration of Tew, Schmidt and Boley, until it stands still."""
    n, p = d.x.shape
    lam, alpha = np.array(d.lam), np.array(d.alpha)
    t, v = 1.0, d.response @ d.response / n
    for _ in range(200_000):
        k = 1 / t
        shrink = lam / (lam + k)
        length = ((shrink * alpha) ** 2).sum() + v * ((1 / (lam + k)).sum() + t * (p - d.p))
        error = d.residual(k) + v * shrink.sum()
        g = (n - 1) * length - (p + 1) * error
        t = (g + math.sqrt(4 * (n + 1) * (p + 3) * length * error + g * g)) / (2 * (p + 3) * error)
        v = (error * t + length) / ((n + p + 2) * t)
        if abs(t * k - 1) < 1e-12:
            return 1 / t
        if t * d.top < 1e-5:
            return math.inf
        if t > 300 and t * d.lam[-1] > 1000 and t * k > 1:  # it creeps on towards 0 for ever
            return 0.0
    raise ArithmeticError("the iteration did not settle")


RIDGE = {
    "OLS": lambda d: 0.0,
    "fixed_k": lambda d: 1.0,
    "HK": lambda d: d.hk,
    "HKB": lambda d: harmonic_mean(d.r),
    "Thisted": lambda d: (d.p - 2) * d.s2 / d.length,
    "DS": lambda d: d.s2 / d.length,
    "Roozbeh_bound": lambda d: 2 * d.s2 / (d.beta @ d.beta),
    "LW": lambda d: d.lw,
    "LW_MASS": lambda d: d.n * (d.p - 2) * d.s2 / d.explained,
    "HSL": lambda d: d.s2 * d.total(lambda lam, a: (lam * a) ** 2) / d.explained**2,
    "Nomura": lambda d: d.p * d.s2 / d.total(lambda lam, a: a**2 / (1 + math.sqrt(1 + lam * a**2 / d.s2))),
    "AM": lambda d: fmean(d.r),
    "GM": lambda d: geometric_mean(d.r),
    "MED": lambda d: median(d.r),
    **{f"Q{q:02}": lambda d, q=q: np.percentile(d.r, q) for q in (1, 5, 25, 75, 95, 99)},
    "KS": lambda d: min(d.w),
    "AKS_mean": lambda d: fmean(d.v),
    "AKS_max": lambda d: max(d.v),
    "AKS_median": lambda d: median(d.v),
    "AS_max": lambda d: max(d.each(lambda lam, a: d.s2 / a**2 + 1 / lam)),
    "AS_HK": lambda d: d.hk + 1 / d.top,
    "AS_HKB": lambda d: d.hkb + 1 / d.top,
    "AS_LW": lambda d: d.lw + 1 / d.top,
    "KMS": lambda d: d.hk * d.top / sum(map(abs, d.alpha)),
    "KMS_squares": lambda d: d.hk * d.top / d.length,
    "KM1": lambda d: geometric_mean(d.v),
    "KM2": lambda d: max(powers(d.r, -0.5)),
    "KM3": lambda d: max(powers(d.r, 0.5)),
    "KM4": lambda d: geometric_mean(powers(d.r, -0.5)),
    "KM5": lambda d: geometric_mean(powers(d.r, 0.5)),
    "KM6": lambda d: median(powers(d.r, -0.5)),
    "KM7": lambda d: median(powers(d.r, 0.5)),
    "KM8": lambda d: max(powers(d.w, -0.5)),
    "KM9": lambda d: max(powers(d.w, 0.5)),
    "KM10": lambda d: geometric_mean(powers(d.w, -0.5)),
    "KM11": lambda d: geometric_mean(powers(d.w, 0.5)),
    "KM12": lambda d: median(powers(d.w, -0.5)),
    "KD": lambda d: max(0.0, d.hkb - 1 / (d.n * max(d.vif))),
    **{
        f"D{number}": lambda d, average=average: average([2 * r / d.top for r in d.r])
        for number, average in enumerate((fmean, median, geometric_mean, harmonic_mean), 1)
    },
    "MI1": lambda d: d.hkb * max(d.beta) / min(d.beta),
    "MI2": lambda d: d.lw * max(d.beta) / min(d.beta),
    "MI1_tables": lambda d: d.hkb * max(d.alpha) / min(d.lam),
    "MI2_tables": lambda d: d.lw * max(d.alpha) / min(d.lam),
    "GCV": lambda d: d.least(lambda k: d.residual(k) / (d.n - d.intercept - d.trace(k)) ** 2),
    "LOOCV": lambda d: d.least(d.press, below=22 if d.p == d.x.shape[1] else 13),  # a singular X'X needs a larger k
    "Cp": lambda d: d.least(lambda k: d.residual(k) / d.s2 + 2 * d.trace(k)),
    "AIC": lambda d: d.least(lambda k: d.n * math.log(d.residual(k)) + 2 * d.trace(k)),
    "BIC": lambda d: d.least(lambda k: d.n * math.log(d.residual(k)) + math.log(d.n) * d.trace(k)),
    "plugin_MSE": lambda d: d.least(lambda k: d.total(lambda lam, a: (d.s2 * lam + (k * a) ** 2) / (lam + k) ** 2)),
    "ISRM": lambda d: d.least(d.isrm),
    "MG": mcdonald_galarneau,
    "RIDGM": lambda d: d.root(lambda k: d.total(lambda lam, a: a**2 / (1 / k + 1 / lam)) - d.p * d.s2, math.inf),
    "Cule": cule,
    "REML": reml,
    "EM": em,
    "oracle_k": lambda d: d.least(d.loss),
    "oracle_fixed_k": lambda d: d.least(d.risk),
}


def liu_d(d):
    above = d.total(lambda lam, a: (a**2 - d.s2) / (lam + 1) ** 2)
    return above / d.total(lambda lam, a: (d.s2 + lam * a**2) / (lam * (lam + 1) ** 2))


def liu_mm_d(d):
    above = d.total(lambda lam, a: d.s2 / (lam * (lam + 1)))
    return 1 - above / d.total(lambda lam, a: a**2 / (lam + 1) ** 2)


def liu_cl_d(d):
    """The vertex of Mallows's criterion, which is a parabola in d."""

    def mallows(value):
        lost = d.total(lambda lam, a: lam * (a - a * (lam + value) / (lam + 1)) ** 2)
        return lost / d.s2 + 2 * d.total(lambda lam, a: (lam + value) / (lam + 1))

    return (mallows(-1) - mallows(1)) / (2 * (mallows(-1) - 2 * mallows(0) + mallows(1)))


def liu_type(d, k, lam):
    above = d.total(lambda lam, a: (d.s2 - k * a**2) / (lam + k) ** 2)
    return (lam - above / d.total(lambda lam, a: (d.s2 + lam * a**2) / (lam * (lam + k) ** 2))) / (lam + k)


def lipovetsky_conklin(d, k, lam):
    above = d.total(lambda lam, a: lam**2 * a**2 / (lam + k))
    return above / d.total(lambda lam, a: lam**3 * a**2 / (lam + k) ** 2) * lam / (lam + k)


# The single k, if there is one, and the factor on the component with eigenvalue lam.
OTHERS = {
    "GRR": (None, lambda d, k, lam: lam / (lam + d.r[d.lam.index(lam)])),
    "Liu": (None, lambda d, k, lam: (lam + liu_d(d)) / (lam + 1)),
    "Liu_mm": (None, lambda d, k, lam: (lam + liu_mm_d(d)) / (lam + 1)),
    "KL": (lambda d: min(d.g), lambda d, k, lam: (lam - k) / (lam + k)),
    "KL_HM": (lambda d: harmonic_mean(d.g), lambda d, k, lam: (lam - k) / (lam + k)),
    "two_parameter": (RIDGE["HKB"], lambda d, k, lam: (lam + k / 2) / (lam + k)),
    "Liu_type": (RIDGE["HKB"], liu_type),
    "Liu_CL": (None, lambda d, k, lam: (lam + liu_cl_d(d)) / (lam + 1)),
    "YC": (RIDGE["HKB"], lambda d, k, lam: lam * (lam + 0.5) / ((lam + 1) * (lam + k))),
    "LKL": (lambda d: min(d.g), lambda d, k, lam: (lam - k) * (lam + 0.5) / ((lam + 1) * (lam + k))),
    "NBE": (RIDGE["HKB"], lambda d, k, lam: (lam + 0.5 * lam / (lam + k)) / (lam + 1)),
    "MRT": (RIDGE["HKB"], lambda d, k, lam: lam / (lam + 1.5 * k)),
    "DK": (lambda d: min(d.g), lambda d, k, lam: (lam - 1.5 * k) / (lam + 1.5 * k)),
    "NTPR": (RIDGE["HKB"], lambda d, k, lam: lam / (lam + k) / (d.top / (d.top + k))),
    "LC": (RIDGE["HK"], lipovetsky_conklin),
    "AURE": (RIDGE["HKB"], lambda d, k, lam: 1 - k**2 / (lam + k) ** 2),
    "AULE": (None, lambda d, k, lam: 1 - (1 - liu_d(d)) ** 2 / (lam + 1) ** 2),
    "Stein": (None, lambda d, k, lam: d.length / (d.length + d.variance)),
    "James_Stein": (None, lambda d, k, lam: max(0, 1 - (d.p - 2) * d.df * d.s2 / ((d.df + 2) * d.explained))),
    "PCR": (None, lambda d, k, lam: float(lam > d.lam[-1])),
    "PCR_Kaiser": (None, lambda d, k, lam: float(lam >= fmean(d.lam))),
    "r_k": (RIDGE["HKB"], lambda d, k, lam: lam / (lam + k) if lam > d.lam[-1] else 0.0),
}
NAMES = [*RIDGE, *OTHERS]


def estimate(name, x, y, intercept=False, df=None, true_beta=None, sigma2=None):
    """Return (k, coefficients). k is NaN where there is no single one.

    `intercept` centres x and y. The oracles need `true_beta`, and the fixed one `sigma2`.
    """
    d = Data(np.asarray(x, float), np.asarray(y, float), intercept, df, true_beta, sigma2)
    rule, factor = (RIDGE[name], lambda d, k, lam: lam / (lam + k)) if name in RIDGE else OTHERS[name]
    k = float(rule(d)) if rule else math.nan
    return k, d.vectors @ d.each(lambda lam, a: factor(d, k, lam) * a)
