"""The normal and Student distributions, for tests and intervals."""

import math
from functools import lru_cache
from statistics import NormalDist

_NEARLY_NORMAL = 1e7  # degrees of freedom from which a corrected normal is the more accurate


def normal_cdf(z: float) -> float:
    """With full relative accuracy in the lower tail, so a two-sided p-value is `2 * normal_cdf(-abs(z))`."""
    return 0.5 * math.erfc(-z / math.sqrt(2))


def normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf(level)


def student_cdf(t: float, df: float) -> float:
    """For any df above 0, infinity included, and with full relative accuracy in the lower tail."""
    if math.isnan(t) or not df > 0:
        return math.nan
    if t > 0:
        return 1 - student_cdf(-t, df)
    ratio = t * t / df
    if not ratio < math.inf:
        return 0.0
    if df >= _NEARLY_NORMAL:  # Abramowitz and Stegun, 26.7.8
        return normal_cdf(t * (1 - 1 / (4 * df)) / math.sqrt(1 + ratio / 2))
    # The tail is half the incomplete beta function I_x(df / 2, 1 / 2), at x = 1 / (1 + ratio).
    a, x, rest = df / 2, 1 / (1 + ratio), ratio / (1 + ratio)
    front = math.exp(_log_gamma_ratio(a) - a * math.log1p(ratio)) * math.sqrt(rest / math.pi)
    if x < (a + 1) / (a + 2.5):
        return front * _beta_fraction(a, 0.5, x) / df
    return 0.5 - front * _beta_fraction(0.5, a, rest)


@lru_cache(maxsize=1024)
def student_quantile(level: float, df: float) -> float:
    """The t below which lies the share `level`, found by bisection."""
    if not (0 < level < 1 and df > 0):
        return math.nan
    if level == 0.5:
        return 0.0
    tail, low, high = min(level, 1 - level), 0.0, 1.0
    while student_cdf(-high, df) > tail:
        low, high = high, 2 * high
    while low < (middle := (low + high) / 2) < high:
        if student_cdf(-middle, df) > tail:
            low = middle
        else:
            high = middle
    return math.copysign(high, level - 0.5)


def _log_gamma_ratio(a: float) -> float:
    """log(Gamma(a + 1/2) / Gamma(a)). For a large a, the difference of two log-gammas would lose its digits."""
    if a < 100:
        return math.lgamma(a + 0.5) - math.lgamma(a)
    return math.log(a) / 2 - 1 / (8 * a) + 1 / (192 * a**3) - 1 / (640 * a**5)


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (Abramowitz and Stegun, 26.5.8), by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 100_000):
        m = step // 2
        numerator = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = numerator * x / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if step % 2 and abs(upper * lower - 1) < 1e-15:
            break
    return 1 / value
