"""The base fits of one data set. Each is computed once, by the same code as in a simulation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from msgspec import structs

from ridgedist import spectrum
from ridgedist.estimators.bases import Setting, base_of
from ridgedist.estimators.definition import Estimator
from ridgedist.fits.interface import Failure, Fitted
from ridgedist.fits.kinds import BaseFit, FromFunction, LeastSquares, Likelihood, Mixed, Penalised, Restricted
from ridgedist.fits.spectra import spectrum_values
from ridgedist.fitting import problems
from ridgedist.fitting.base_spectrum import Axes, BaseSpectrum, Level, NoFit
from ridgedist.fitting.data import Data
from ridgedist.fitting.reduction import differenced_covariance, given_df, reduce
from ridgedist.fitting.regression import Convention, make_regression


class BaseFits:
    def __init__(self, data: Data, convention: Convention) -> None:
        self.convention, self.regression = convention, make_regression(data, convention)
        self.linear = reduce(self.regression, convention.df)  # least squares, under the convention's restriction
        linear: BaseFit = LeastSquares()
        if (restriction := convention.restriction) is not None:
            linear = Restricted(tuple(map(tuple, np.asarray(restriction["R"]).tolist())), tuple(restriction["r"]))
        self.setting = Setting(convention.family, linear)
        self._found: dict[BaseFit, BaseSpectrum | NoFit] = {linear: self.linear}

    def base_of(self, estimator: Estimator) -> BaseFit:
        return base_of(estimator, self.setting)

    def spectrum(self, base: BaseFit) -> BaseSpectrum:
        """It raises NoFit if these data have no such fit."""
        if base not in self._found:
            try:
                self._found[base] = self._fit(base)
            except NoFit as error:
                self._found[base] = error
        if isinstance(found := self._found[base], NoFit):
            raise found
        return found

    def principal(self, estimators: Sequence[Estimator]) -> tuple[BaseFit, BaseSpectrum]:
        """The fit whose eigenvalues and trace are shown: that of a bare rule if it is used, or else the first."""
        own = Likelihood() if self.convention.family else self.setting.linear
        used = [self.base_of(each) for each in estimators if each.shrink is not None]
        for base in [*sorted(used, key=lambda base: (base != own, isinstance(base, Penalised))), own]:
            with suppress(NoFit):
                return base, self.spectrum(base)
        return LeastSquares(), replace(self.linear, rss=np.nan)

    @cached_property
    def _problem(self) -> problems.RealProblem:
        """Where X is singular, its columns are the rows' scores on the eigenvectors."""
        plain = self.spectrum(LeastSquares())
        return problems.RealProblem(plain, self.convention.family)

    def _fit(self, base: BaseFit) -> BaseSpectrum:
        df = self.convention.df
        if base.minimises_rss:
            restriction = {"R": base.R, "r": base.r} if isinstance(base, Restricted) else None
            return reduce(self.regression.under(restriction), df)
        plain = self.spectrum(LeastSquares())
        _check_rank(base, plain, self.convention.family is not None)
        if isinstance(base, Mixed):
            base = structs.replace(base, R=tuple(map(tuple, (base.R / plain.regression.x_scale).tolist())))
        fitted = self._problem.fitted(base)
        if fitted.failure[0] != Failure.NONE:
            raise NoFit(self._problem.explain(base, Failure(fitted.failure[0])))
        found = _decomposed(fitted, plain, self._problem.level(base))
        if base.is_linear and df is not None:
            return replace(found, df=given_df(df, plain.regression.n, len(found.lam)))
        return found


def _check_rank(base: BaseFit, plain: BaseSpectrum, has_family: bool) -> None:
    kind = base.__struct_config__.tag
    if not (has_family or plain.df):
        raise NoFit(f"the {kind} fit needs more rows than coefficients. Use rules on least squares, such as LOOCV")
    needs_columns = isinstance(base, Mixed | FromFunction) or (
        isinstance(base, Penalised) and base.k.inputs & {"vectors", "predictors"}
    )
    if needs_columns and not plain.has_full_rank:
        raise NoFit(plain.collinearity or f"this {kind} fit needs an X of full rank. Use fewer predictors")


def _decomposed(fitted: Fitted, plain: BaseSpectrum, level: Level) -> BaseSpectrum:
    """The spectrum of a fit to the columns of `plain`, or to its scores if X is singular."""
    regression = plain.regression
    values = spectrum_values(fitted, regression.n, regression.intercept)
    lam, alpha = values[spectrum.LAM][:, 0], values[spectrum.ALPHA][:, 0]
    axes = values[spectrum.VECTORS].reshape(len(lam), -1).T
    if not plain.has_full_rank:
        axes = plain.axes.combine(axes.T).T
        signs = spectrum.signs(axes)
        axes, alpha = axes * signs, alpha * signs[0]
        if level.means is not None:
            level = replace(level, means=plain.axes.combine(level.means))
    covariance = None
    if regression.differenced:
        # Only the sample's errors are correlated. What a prior's rows add to the variance stays as it is.
        sample = (plain.axes.matrix * np.sqrt(plain.lam)).T @ (axes / lam)
        covariance = differenced_covariance(regression, axes / lam) + np.diag(1 / lam) - sample.T @ sample
    return BaseSpectrum(
        regression,
        lam,
        alpha,
        Axes(axes),
        values[spectrum.RSS].item(),
        values[spectrum.DF].item(),
        level,
        covariance,
        plain.collinearity,
        is_least_squares=False,
        dispersion=fitted.dispersion.item(),
        penalty=None if fitted.penalty is None else fitted.penalty.item(),
    )
