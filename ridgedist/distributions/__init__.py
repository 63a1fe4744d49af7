"""Distributions: the normal and Student's in `student`, and that of a long sample in `histogram`."""

from ridgedist.distributions.student import normal_cdf, normal_quantile, student_cdf, student_quantile

__all__ = ["normal_cdf", "normal_quantile", "student_cdf", "student_quantile"]
