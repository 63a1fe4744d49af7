"""The estimate of a study's time, on a clock that the test controls."""

import pytest

import ridgedist
from ridgedist.execution import chunk
from ridgedist.execution.driver import Driver
from ridgedist.execution.estimate import estimate
from ridgedist.execution.local import run_locally
from ridgedist.results.ledger import Ledger
from tests.simulation import plain


@pytest.fixture(autouse=True)
def a_millisecond_each(monkeypatch):
    def timed(work, run=chunk.run_chunk):
        outcome = run(work)
        outcome.seconds = (work.stop - work.start) / 1000
        return outcome

    monkeypatch.setattr(chunk, "run_chunk", timed)


def study(replications, **keys):
    return ridgedist.Experiment.load(plain.study({"p": 3}, n=[20, 30, 40], replications=replications, **keys))


def test_it_scales_a_trial_up_to_the_whole_study():
    assert estimate(study(10**7)) == pytest.approx(30_000)
    assert estimate(study(10**7, precision=0.1)) == pytest.approx(30_000)


def test_it_leaves_out_what_is_stored():
    driver = Driver(study(2000), Ledger())
    run_locally(driver, 1)
    assert estimate(study(2000), driver.ledger) == 0
    assert estimate(study(5000), driver.ledger) == pytest.approx(9)
