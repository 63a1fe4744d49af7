"""`[define]` tables: names, references, sweeps and their limits."""

import pickle

import numpy as np
import pytest

from ridgedist import InputError
from ridgedist.estimators.catalogue import select
from tests.assertions import assert_close, assert_equal
from tests.estimators.batches import regressions, run

X, Y, _ = regressions(0, 6, 20, 4)


def names(listed, define=None, p=4):
    return [each.name for each in select(listed, define or {}, p)]


def test_the_names_that_a_formula_sees():
    x, y = X[0] - X[0].mean(axis=0), Y[0] - Y[0].mean()
    beta, (rss,) = np.linalg.lstsq(x, y)[:2]
    lam, vectors = np.linalg.eigh(x.T @ x)
    expected = {
        "sum(lam * (index == 1))": lam[-1],
        "sum(alpha)": (vectors.T @ beta * np.sign(vectors[-1])).sum(),
        "sum(beta)": beta.sum(),
        "sum(vif)": np.linalg.inv(np.corrcoef(x.T)).trace(),
        "rss": rss,
        "s2": rss / 15,
        "n + p / 10 + df * 100 + intercept / 100": 1520.41,
    }
    found = run([], {f"e{place}": text for place, text in enumerate(expected)}, X, Y, intercept=True)
    assert_close([each.k[0] for each in found.values()], list(expected.values()))


def test_definitions_and_their_parts_refer_to_each_other_in_any_order():
    define = {"first": {"k": "half * second", "half": "quarter * 2", "quarter": 0.25}, "second": "4 * HM"}
    found = run("HKB", define, X, Y)
    assert_close(found["first"].k, 2 * found["HKB"].k)


def test_hiding_an_entry_changes_no_other_entry():
    usual, hidden = run(["D4"], {}, X, Y), run(["D4", "HKB"], {"HKB": 5, "mine": "HKB + 1"}, X, Y)
    assert (hidden["HKB"].k == 5).all() and (hidden["mine"].k == 6).all()
    assert_equal(hidden["D4"].k, usual["D4"].k)


def test_lists_sweep_every_combination():
    found = run([], {"r": {"k": [0, "HKB"], "d": np.array([0.5, 1]), "shrink": "(lam + k * d) / (lam + k)"}}, X, Y)
    assert list(found) == ["r(k=0, d=0.5)", "r(k=0, d=1)", "r(k=HKB, d=0.5)", "r(k=HKB, d=1)"]
    assert_close(found["r(k=HKB, d=0.5)"].coef, run("TP", {}, X, Y)["TP"].coef)


def test_an_infinite_k_is_the_limit():
    assert not run([], {"r": "inf"}, X, Y)["r"].coef.any()


def test_choosing_estimators():
    assert names([" hkb", "ols", "HKB", "JS"], {"mine": 1}) == ["HKB", "OLS", "JS", "mine"]
    assert set(names("all")) - set(names("all", p=2)) == {"Thisted", "LW_MASS", "James_Stein"}
    assert not [name for name in names("all") if "oracle" in name]


def test_the_fingerprint_follows_the_mathematics():
    define = {
        "same": {"k": "top/sum(alpha**2)", "top": "p*s2", "about": "A note."},
        "other k": "p * s2 / sum(alpha^4)",
        "other shrink": {"k": "HKB", "shrink": "(lam - k) / (lam + k)"},
    }
    hkb, same, *others = chosen = select("HKB", define, 4)
    assert same.fingerprint == hkb.fingerprint and len({each.fingerprint for each in (hkb, *others)}) == 3
    assert [each.fingerprint for each in pickle.loads(pickle.dumps(chosen))] == [each.fingerprint for each in chosen]


def test_shared_parts_are_not_written_out():
    doubling = {f"x{step}": f"x{step + 1} + x{step + 1} + x{step + 1} + x{step + 1}" for step in range(18)}
    assert run([], {"r": {"k": "x0", **doubling, "x18": "n"}}, X, Y)["r"].k[0] == 20 * 4**18


@pytest.mark.parametrize(
    ("define", "message"),
    [
        ({"a": "a"}, "cycle: a -> a"),
        ({"HKB": "2 * HKB"}, "cycle: HKB -> HKB"),
        ({"a": "b", "b": "c", "c": "b"}, "cycle: b -> c -> b"),
        ({"a": {"k": "d", "d": "2 * k"}}, "cycle: k -> d -> k"),
        ({"a": "sum(shrink)"}, "cycle: k -> shrink -> k"),
        ({"a": "HKV"}, "define.a: k: unknown name 'HKV'. Did you mean"),
        ({"a": "s2 / alpha^2"}, "Is a sum missing?"),
        ({"a": "beta"}, "k: it gives one value per predictor"),
        ({"a": {"shrink": "1 / vif"}}, "shrink: it gives one value per predictor"),
        ({"a": {"shrink": "lam / (lam + k)"}}, "k is used but not defined"),
        ({"a": {"k": 1, "shrnk": "0.5"}}, "Did you mean 'shrink'?"),
        ({"a": {"K": 1}}, "Did you mean 'k'?"),
        ({"a": {}}, "A definition needs k, shrink, minimize or function"),
        ({"a": {"k": 1, "minimize": "k"}}, "give only one of k and minimize"),
        ({"a": {"k": "lam", "lam": 2}}, "lam: this name already has a meaning"),
        ({"a": {"k": 1, "min_p": "3"}}, "min_p: expected a whole number"),
        ({"a": {"k": 1, "returns": "k"}}, "returns: it has no meaning without function"),
        ({"a": {"function": len, "returns": "beta"}}, "unknown value of returns 'beta'"),
        ({"a": "sigma2"}, "sigma2 is the truth, which only an oracle may see"),
        ({"a": "oracle_k"}, "only an oracle may use it"),
        ({"a": "Liu"}, "Liu has no single k"),
        ({"a": [1, 2], "b": "a"}, "a has no single k"),
        ({"a": "press"}, "press can be used only in minimize"),
        ({"a": {"minimize": "HKB"}}, "must depend on k"),
        ({"a": {"minimize": "shrink"}}, "Is a sum missing?"),
        ({"a": {"minimize": "press", "shrink": "1 / (1 + k)"}}, "not exact for another shrink"),
        ({"a": {"minimize": "k", "pooled": True}}, "only an oracle"),
        ({"all": 1}, "'all' cannot name an estimator"),
        ({"a": {"k": 1, "aliases": ["b"]}, "b": 2}, "'b' is given twice"),
        ({"a": []}, "k: "),
        ({"a": [1, 1.0]}, "k: "),
        ({"a": {"k": "c * d", "c": range(100), "d": range(100)}}, "5,000"),
        ({"a": range(10**12)}, "5,000"),
        ({f"a{step}": f"a{step + 1}" for step in range(1000)}, "20 deep at most"),
        ({"a": {"k": "x0"} | {f"x{step}": f"x{step + 1}" for step in range(1000)}}, "20 deep at most"),
        ({"a": "b" + "+n" * 100, "b": "n" + "+n" * 100}, "150 operations deep at most, with those it refers to"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_definition_is_explained(define, message):
    with pytest.raises(InputError, match=r"^define\.") as refusal:
        select([], define, 4)
    assert message in str(refusal.value)
