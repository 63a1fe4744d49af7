"""Turn a `[define]` table, a user's or the catalogue's, into an estimator."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ridgedist import spectrum
from ridgedist.errors import InputError, at, unknown
from ridgedist.estimators.functions import Function, load_function
from ridgedist.estimators.regressors import is_regressor
from ridgedist.estimators.sweeps import label as label
from ridgedist.estimators.sweeps import sweep
from ridgedist.fits.kinds import BaseFit
from ridgedist.formula.parse import CONSTANTS, FUNCTIONS, parse
from ridgedist.formula.tree import Axis, Node, number, ordered

RIDGE = "lam / (lam + k)"
MAX_ESTIMATORS = 5000
NO_K = number(math.nan)

# Every other key of a definition is a formula.
_SETTINGS: dict[str, type] = {
    "about": str,
    "aliases": list,
    "arguments": dict,
    "checked": str,
    "family": str,
    "fit": str,
    "min_p": int,
    "penalised": bool,
    "oracle": bool,
    "pooled": bool,
    "returns": str,
    "robust": bool,
    "source": str,
}
_KINDS = {str: "text in quotes", list: "a list", int: "a whole number", bool: "true or false", dict: "a table"}
_KEYS = ("k", "shrink", "minimize", "downhill_from", "function", *_SETTINGS)
_RESERVED = {*spectrum.NAMES, *spectrum.ORACLE_NAMES, *FUNCTIONS, *CONSTANTS, "press"}


@dataclass(frozen=True, eq=False)
class Estimator:
    """A rule that takes a spectrum to an estimate of the coefficients in the eigenbasis."""

    name: str
    definition: Mapping[str, Any]  # as written, with a sweep's values filled in
    k: Node  # NO_K where there is none
    shrink: Node | None  # None where a function returns the coefficients
    estimate: Node
    functions: tuple[Function, ...]  # its own, and those of estimators that it refers to
    min_p: int
    base: BaseFit | None = None  # None is the model's own base fit

    @property
    def fit(self) -> str | None:
        """The name of its base fit, unless that is the model's own."""
        return self.definition.get("fit")

    @property
    def is_penalised(self) -> bool:
        return self.definition.get("penalised", False)

    @property
    def is_robust(self) -> bool:
        """Whether one wild error leaves its loss bounded, by its base fit or because its definition says so."""
        return self.definition.get("robust", False) or (self.base is not None and self.base.is_robust)

    @property
    def ignores_base_fit(self) -> bool:
        """Whether it is a function that computes its own coefficients from X and y."""
        return self.shrink is None and all(function.takes_rows for function in self.functions)

    @property
    def oracle(self) -> bool:
        return self.definition.get("oracle", False)

    @property
    def fingerprint(self) -> str:
        """Changes with the mathematics, and not with spacing, names or notes."""
        base = self.base.fingerprint if self.base else ""
        return self.k.digest[:8] + self.estimate.digest[:16] + base + ("p" if self.is_penalised else "")

    @property
    def inputs(self) -> frozenset[str]:
        return self.k.inputs | self.estimate.inputs

    @property
    def needs_rows(self) -> bool:
        return "press" in self.inputs or any(function.takes_rows for function in self.functions)

    @property
    def fixed_shrink(self) -> Node | None:
        """Its factor on alpha, if that does not depend on y."""
        return None if self.shrink is None or self.shrink.inputs & {"alpha", "rss", "press", "call"} else self.shrink


def formulas(definition: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a definition that hold mathematics."""
    return {key: value for key, value in definition.items() if key not in _SETTINGS}


def own_nodes(criterion: Node) -> list[Node]:
    """A criterion's nodes, without the insides of the searches and calls that it refers to."""
    return ordered([criterion], args=lambda node: () if node.kind in ("search", "call") else node.args)


class Definitions:
    """A set of `[define]` tables. A name that is not among them is looked up in `outer`."""

    def __init__(self, tables: Mapping[str, Any], outer: Definitions | None = None, folder: Path = Path()) -> None:
        self._outer, self._folder = outer, folder
        self._built: dict[str, Estimator] = {}
        self._building: list[str] = []
        self.tables: dict[str, dict[str, Any]] = {}
        self.members: dict[str, list[str]] = {}  # each name as written, with the estimators it stands for
        self.aliases: dict[str, str] = {}
        for name, written in tables.items():
            with at(f"define.{name}"):
                table = _checked(written)
                lists = {key: value for key, value in formulas(table).items() if isinstance(value, list)}
                copies = sweep(name, {"family": name} | table if lists else table, lists, MAX_ESTIMATORS)
                for each in dict.fromkeys([name, *copies, *table.get("aliases", ())]):
                    if not isinstance(each, str) or each.strip().lower() in ("", "all"):
                        raise InputError(f"{each!r} cannot name an estimator. Choose another name")
                    if self._has(each):
                        raise InputError(f"the name {each!r} is given twice. Rename one")
                if len(self.tables) + len(copies) > MAX_ESTIMATORS:
                    raise InputError(f"there may be {MAX_ESTIMATORS:,} definitions at most")
            self.tables |= copies
            self.members[name] = list(copies)
            self.aliases |= dict.fromkeys(table.get("aliases", ()), name)

    def _has(self, name: object) -> bool:
        return name in self.members or name in self.tables or name in self.aliases

    def __contains__(self, name: object) -> bool:
        return self._has(name) or (self._outer is not None and name in self._outer)

    def names(self) -> list[str]:
        return [*self.members, *self.aliases, *(self._outer.names() if self._outer else ())]

    def find(self, name: str) -> list[Estimator]:
        """The estimators that a name stands for: one, or all of a sweep."""
        if self._has(name):
            name = self.aliases.get(name, name)
            return [self._get(member) for member in self.members.get(name, [name])]
        if self._outer and name in self._outer:
            return self._outer.find(name)
        raise unknown("estimator", name, self.names())

    def _get(self, name: str) -> Estimator:
        if name in self._building:
            cycle = " -> ".join([*self._building[self._building.index(name) :], name])
            raise InputError(f"the definitions form a cycle: {cycle}. Write one of them out")
        if len(self._building) > 20:
            raise InputError("definitions may refer to each other 20 deep at most")
        if name not in self._built:
            self._building.append(name)
            try:
                with at(f"define.{name}"):
                    self._built[name] = _Scope(name, self.tables[name], self, self._folder).estimator()
            finally:
                self._building.pop()
        return self._built[name]


def _checked(written: Any) -> dict[str, Any]:
    if not isinstance(written, Mapping):
        written = {"function" if callable(written) or is_regressor(written) else "k": written}
    table = {key: _plain(value) for key, value in written.items()}
    for key, value in table.items():
        if key in _SETTINGS and type(value) is not _SETTINGS[key]:
            raise InputError(f"{key}: expected {_KINDS[_SETTINGS[key]]}, not {value!r}")
        if key in _RESERVED:
            raise InputError(f"{key}: this name already has a meaning in formulas. Choose another")
    if "downhill_from" in table and ("minimize" not in table or table.get("pooled")):
        raise InputError("downhill_from: it has a meaning only with minimize, and without pooled. Leave it out")
    if not all(isinstance(alias, str) for alias in table.get("aliases", ())):
        raise InputError("aliases: expected a list of names in quotes")
    for key, needed in (("returns", "function"), ("arguments", "function"), ("pooled", "minimize")):
        if table.get(key) and needed not in table:
            raise InputError(f"{key}: it has no meaning without {needed}. Leave it out")
    return table


def _plain(value: Any) -> Any:
    """NumPy's numbers and Python's other sequences, as TOML would give them."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value[: MAX_ESTIMATORS + 1]]
    return value


def _check_penalised(k: Node, shrink: Node | None) -> None:
    if k == NO_K or k.axis is not Axis.NONE or shrink != spectrum.LAM / (spectrum.LAM + k):
        raise InputError("penalised: the likelihood is penalised by a single k, so give k and leave out shrink")
    if k.inputs & {"search", "call", *spectrum.ORACLE_NAMES}:
        raise InputError("penalised: k must be a number or a closed form, and not a search, a function or an oracle")


class _Scope(Mapping[str, Node]):
    """The names that one definition's formulas see. Its own are parsed when they are first used."""

    def __init__(self, name: str, table: Mapping[str, Any], others: Definitions, folder: Path) -> None:
        self.name, self.table, self.others, self.folder = name, table, others, folder
        self.own = {"shrink": RIDGE} | formulas(table)
        self.given = spectrum.NAMES | (spectrum.ORACLE_NAMES if table.get("oracle") else {})
        self.nodes: dict[str, Node] = {}
        self.open: list[str] = []
        self.used: set[str] = set()
        self.referred: list[Estimator] = []

    def __iter__(self) -> Iterator[str]:
        return iter([*self.given, *self.own, *self.others.names()])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        special = name in spectrum.ORACLE_NAMES or name in ("press", "k") or name in self.table
        return special or name in self.nodes or name in self.own or name in self.given or name in self.others

    def __getitem__(self, name: str) -> Node:
        self.used.add(name)
        if name in self.nodes:
            return self.nodes[name]
        if name in self.own:
            return self._parse(name)
        if name in self.given:
            return self.given[name]
        if name in spectrum.ORACLE_NAMES:
            raise InputError(
                f"{name} is the truth, which only an oracle may see. Use s2 and alpha, or set oracle = true"
            )
        if name in self.table:
            raise InputError(f"{name} is a setting of the definition, and not a formula. Give this part another name")
        if name == "press":
            raise InputError("press can be used only in minimize")
        if name == "k":
            raise InputError("k is used but not defined. Give k, minimize or function")
        return self._refer(name)

    def _parse(self, key: str) -> Node:
        if key in self.open:
            raise InputError(f"the formulas form a cycle: {' -> '.join([*self.open, key])}")
        if len(self.open) > 20:
            raise InputError("formulas may refer to each other 20 deep at most")
        self.open.append(key)
        with at(key):
            self.nodes[key] = parse(self.own[key], self)
        self.open.pop()
        return self.nodes[key]

    def _refer(self, name: str) -> Node:
        found = self.others.find(name)
        if len(found) > 1 or found[0].k == NO_K:
            raise InputError(f"{name} has no single k to stand for. Write out the formula that you mean")
        if found[0].oracle and not self.table.get("oracle"):
            raise InputError(f"{name} is an oracle, so only an oracle may use it. Set oracle = true")
        if (fit := found[0].fit) and fit.casefold() != self.table.get("fit", "").casefold():
            raise InputError(f'{name} is computed on the {fit} fit, and a definition has one fit. Set fit = "{fit}"')
        self.referred.append(found[0])
        return found[0].k

    def _search(self) -> Node:
        self.nodes = {"k": spectrum.K, "press": spectrum.PRESS}
        criterion = self["minimize"]
        if criterion.axis is not Axis.NONE:
            raise InputError(f"minimize: it gives {criterion.axis}, not {Axis.NONE}. Is a sum missing?")
        uses = {spectrum.K, spectrum.PRESS}.intersection(own_nodes(criterion))
        if not uses:
            raise InputError("minimize: the criterion must depend on k, or on shrink or press")
        if spectrum.PRESS in uses and self["shrink"] != spectrum.LAM / (spectrum.LAM + spectrum.K):
            raise InputError(
                "minimize: press is the leave-one-out error of ridge regression, and is not exact for "
                "another shrink. Leave shrink out, or write the estimator as a function of X and y"
            )
        pooled = self.table.get("pooled", False)
        if pooled and (not self.table.get("oracle") or criterion.inputs & {"press", "call", "search"}):
            raise InputError("pooled: only an oracle with a plain criterion can pool a cell's replications")
        if "downhill_from" not in self.own:
            return Node("search", pooled, (criterion,))
        self.nodes[spectrum.EM_STEPS.value] = spectrum.EM_STEPS
        start = self["downhill_from"]
        if start != spectrum.EM_STEPS and (start.kind != "number" or not 0 < start.value < math.inf):
            raise InputError(
                'downhill_from: expected a number above 0, the k at which the search starts, or "em_steps"'
            )
        return Node("search", pooled, (criterion, start))

    def estimator(self) -> Estimator:
        sources = [key for key in ("k", "minimize", "function") if key in self.own]
        if len(sources) > 1:
            raise InputError(f"give only one of {' and '.join(sources)}")
        if not sources and "shrink" not in self.table:
            extra = [key for key in self.own if key != "shrink"]
            hint = f"{unknown('key', extra[0], _KEYS)} " if extra else ""
            raise InputError(f"{hint}A definition needs k, shrink, minimize or function")
        functions: list[Function] = []
        if "minimize" in self.own:
            # The criterion refers to press or k; `search` binds both, and names are parsed afresh around it.
            self.nodes = {"k": self._search()}
        elif "function" in self.own:
            with at("function"):
                returns, arguments = self.table.get("returns"), self.table.get("arguments")
                functions.append(load_function(self.own.pop("function"), returns, self.folder, arguments))
            self.nodes[functions[0].returns] = functions[0].node
            if functions[0].returns != "k" and "shrink" in self.table:
                raise InputError(f"shrink: the function already returns the {functions[0].returns}")
        k = self._along_eigenvalues("k") if "k" in self.own or "k" in self.nodes else NO_K
        shrink = None if "coefficients" in self.nodes else self._along_eigenvalues("shrink")
        self._check_used()
        if self.table.get("penalised"):
            _check_penalised(k, shrink)
        functions += [function for other in self.referred for function in other.functions]
        return Estimator(
            name=self.name,
            definition={
                **self.table,
                **({"function": functions[0].name} if "function" in self.table else {}),
            },
            k=k,
            shrink=shrink,
            estimate=self.nodes["coefficients"] if shrink is None else shrink * spectrum.ALPHA,
            functions=tuple(dict.fromkeys(functions)),
            min_p=max([self.table.get("min_p", 1), *(other.min_p for other in self.referred)]),
        )

    def _along_eigenvalues(self, key: str) -> Node:
        node = self[key]
        if node.axis is Axis.PREDICTOR:
            raise InputError(f"{key}: it gives {node.axis}. Reduce it, with sum, max or the like")
        if key == "k" and node.axis is Axis.EIGEN and "shrink" not in self.table:
            raise InputError(
                f"k: it gives {node.axis}, not {Axis.NONE}. Is a sum missing? "
                f'For generalised ridge, with one k per eigenvalue, add shrink = "{RIDGE}"'
            )
        return node

    def _check_used(self) -> None:
        for key in self.own:
            if key not in self.used and key != "shrink":
                raise InputError(f"no formula uses {key!r}: {unknown('key', key, _KEYS)}")
