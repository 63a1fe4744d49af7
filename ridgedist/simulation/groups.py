"""An analysis in one model: its estimators grouped by base fit, with each group's formulas and what they need."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.applicability import applies_in
from ridgedist.estimators.bases import base_of, setting_of
from ridgedist.estimators.definition import NO_K, Estimator
from ridgedist.fits.kinds import BaseFit
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, number, ordered, substituted, total
from ridgedist.measures.builtin import LOSS
from ridgedist.measures.measure import TEST_ERROR, VARIANCES, Subject
from ridgedist.models import new_rows
from ridgedist.models.design import Design
from ridgedist.shortcuts.choice import has_shortcut
from ridgedist.shortcuts.sample import Wanted
from ridgedist.simulation.analysis import Analysis
from ridgedist.simulation.refits import needs_rows_for_moments


@dataclass(frozen=True, eq=False)
class FitGroup:
    """Estimators that shrink one base fit."""

    base: BaseFit
    by_shortcut: bool  # whether the design's shortcut gives that fit
    estimators: tuple[Estimator, ...]
    outputs: tuple[Node, ...]
    rows: np.ndarray | None = None  # where the outputs go among the measures' rows. None for the baseline's loss

    @cached_property
    def inputs(self) -> frozenset[str]:
        return frozenset().union(*(node.inputs for node in self.outputs))

    @cached_property
    def preparing(self) -> tuple[Estimator, ...]:
        """Those with a search or a function."""
        return tuple(each for each in self.estimators if each.inputs & {"search", "call"})

    @cached_property
    def pooling(self) -> tuple[Estimator, ...]:
        """Those that choose one k for a whole cell."""
        return tuple(
            each
            for each in self.preparing
            if any(node.kind == "search" and node.value for node in ordered([each.estimate]))
        )

    @cached_property
    def rules_need_rows(self) -> bool:
        return any(each.needs_rows for each in self.preparing)

    @cached_property
    def needs_moments(self) -> bool:
        return bool(self.inputs & {"mean_alpha", "var_alpha"})

    @cached_property
    def needs_regression(self) -> bool:
        return not self.by_shortcut and (self.base.is_linear or spectrum.FITTED_VECTORS.value in self.inputs)

    @cached_property
    def derived(self) -> list[Node]:
        return [node for node in ordered(self.outputs) if node.kind == "derived"]

    def needs_rows(self, design: Design) -> bool:
        names = {node.value for node in self.derived}
        if VARIANCES in names or (TEST_ERROR in names and new_rows.needs_data(design, self.base.is_linear)):
            return True
        if design.is_wide:
            in_spectrum = {TEST_ERROR} if design.has_spiked_rows else set()
            return bool(names - in_spectrum or self.inputs & {"vectors", "call"})
        if self.rules_need_rows or self.by_shortcut:
            return self.rules_need_rows
        has_regression = has_shortcut(design) and not design.model.restriction
        if not (self.base.is_linear and has_regression):
            return True
        return self.needs_moments and needs_rows_for_moments(design)


@dataclass(frozen=True)
class Plan:
    groups: tuple[FitGroup, ...]  # without the estimators that do not apply
    first_rows: list[int]  # where each measure's rows begin, and the last one's end
    wanted: Wanted


def plan(analysis: Analysis, design: Design) -> Plan:
    """Designs that are not wide share their model's plan."""
    return _plan(analysis, design if design.is_wide else Design(design.model, 0, 0.0, 0))


def wanted_by(groups: Sequence[FitGroup], design: Design) -> Wanted:
    """What these groups need of the design's shortcut."""
    inputs = frozenset().union(*(group.inputs for group in groups if group.by_shortcut))
    rows, refits = any(group.needs_rows(design) for group in groups), not all(group.by_shortcut for group in groups)
    return Wanted(
        vectors=rows or refits or bool(inputs & {"vectors", "call", "press"}),
        noise=bool(inputs & {"mean_alpha", "var_alpha"}),
        df=any(group.needs_regression for group in groups) or bool(inputs & {"df", "call"}),
        rows=rows,
    )


@lru_cache(maxsize=64)
def _plan(analysis: Analysis, design: Design) -> Plan:
    model, setting, estimators = design.model, setting_of(design.model), analysis.estimators
    places: dict[BaseFit, list[int]] = {}
    for place, estimator in enumerate(estimators):
        if applies_in(estimator, design):
            places.setdefault(base_of(estimator, setting), []).append(place)

    def by_shortcut(base: BaseFit) -> bool:
        return base == setting.linear and has_shortcut(design)

    def subject(estimator: Estimator) -> Subject:
        base = base_of(estimator, setting)
        if design.is_wide:
            return Subject(estimator, True, is_wide=True)
        if by_shortcut(base):
            return Subject(estimator, design.restriction_may_be_violated, is_differenced=bool(design.order))
        s2_is_known = model.family is not None and model.family.s2 == number(1)
        return Subject(
            estimator, base.is_restricted, by_shortcut=False, s2_is_known=s2_is_known, is_differenced=bool(design.order)
        )

    groups, baseline_loss, baseline = [], {}, []
    if analysis.refers_to_baseline:
        base, loss = base_of(analysis.baseline, setting), subject(analysis.baseline).loss
        if not (places and applies_in(analysis.baseline, design)):
            baseline_loss = {spectrum.BASELINE_LOSS: NO_K}
        elif list(places) == [base]:
            baseline_loss, baseline = {spectrum.BASELINE_LOSS: loss}, [analysis.baseline]
        else:
            groups.append(FitGroup(base, by_shortcut(base), (analysis.baseline,), (loss,)))

    widths = [model.p if measure.per_coefficient else 1 for measure in analysis.measures]
    counts = [2 if measure.name == LOSS else width for measure, width in zip(analysis.measures, widths, strict=True)]
    first_rows = [0, *accumulate(count * len(estimators) for count in counts)]
    for base, own in places.items():
        members, outputs, rows = [estimators[place] for place in own], [], []
        for measure, first, width in zip(analysis.measures, first_rows, widths, strict=False):
            outputs += [substituted(measure.formula(subject(each)), baseline_loss) for each in members]
            rows += [first + place * width + component for place in own for component in range(width)]
            if measure.name == LOSS:
                outputs += [_least_k(each, by_shortcut(base)) for each in members]
                rows += [first + len(estimators) + place for place in own]
        evaluated = tuple(dict.fromkeys([*members, *baseline]))
        groups.append(FitGroup(base, by_shortcut(base), evaluated, tuple(outputs), np.array(rows)))
    return Plan(tuple(groups), first_rows, wanted_by(groups, design))


def _least_k(estimator: Estimator, always_fitted: bool) -> Node:
    k = estimator.k if estimator.k.axis is Axis.NONE else Node("fold", Op.MINIMUM, (estimator.k,))
    if always_fitted or "call" not in k.inputs:
        return k
    return k + total(spectrum.TRUE_ALPHA) * 0  # NaN where there is no fit, and the function saw a stand-in
