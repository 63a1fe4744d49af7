"""The loss of a ridge rule is one instruction. No number shows whether it is, but the speed depends on it."""

import pytest

import ridgedist
from ridgedist.formula.program import Step, lower
from ridgedist.kernels import machine


@pytest.mark.parametrize(
    "model", [{}, {"redraw": False}, {"restriction": {"R": [[1, 1, 0]], "r": [1]}}, {"family": "gamma"}]
)
def test_a_study_uses_the_fused_loss_for_each_ridge_rule(model, monkeypatch):
    programs = []

    def recording(*arguments):
        programs.append(lower(*arguments))
        return programs[-1]

    monkeypatch.setattr(machine, "lower", recording)
    study = {"estimators": ["HKB", "LW", "GM"], "define": {"fixed": 2, "own": "s2 / max(alpha^2)"}, "replications": 10}
    ridgedist.simulate(study | {"grid": {"n": 30, "rho": 0.5, "sigma2": 1}, "models": {"m": {"p": 3} | model}})
    assert {(program.code[:, 0] == Step.RIDGE_LOSS).sum() for program in programs} == {5}
