"""Covariates: lists of columns taken literally, or formulas coded by formulaic."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS

from .._engine.rows import Array
from .columns import (
    TimeAxis,
    categories_of,
    category_codes,
    floats,
    is_numeric,
    is_temporal,
    mostly_numbers,
    text_numbers_error,
)
from .frame import Frame, counted, listed
from .limits import check_size

#: What a formula can call besides formulaic's own transforms.
CONTEXT = {"sqrt": np.sqrt, "log1p": np.log1p, "abs": np.abs}
_QUOTED = re.compile(r"`([^`]*)`|Q\((['\"])(.*?)\2\)")


class Part(NamedTuple):
    """One factor of a term: a column, or a Python expression of columns."""

    text: str
    columns: tuple[Hashable, ...]
    is_column: bool = True
    #: The columns that the expression wraps in C().
    as_categories: tuple[Hashable, ...] = ()


Parsed = tuple[Part, ...]


def term_label(term: Parsed) -> str:
    return ":".join(part.text for part in term)


def _column_part(name: Hashable) -> Part:
    # "Intercept" always means the intercept curve.
    return Part("`Intercept`" if name == "Intercept" else str(name), (name,))


def parse_terms(spec: Any, frame: Frame, role: str) -> list[Parsed]:
    """Read a list of columns, one column, or a formula."""
    if isinstance(spec, str) and spec not in frame.names:
        terms = []
        for factors in _parse_formula(spec, role):
            parts = [
                _column_part(frame.resolve(text, role))
                if is_column
                else _expression(text, frame, role)
                for text, is_column in factors
            ]
            terms.append(tuple(parts))
        return terms
    if isinstance(spec, set | frozenset | Mapping):
        raise TypeError(
            f"{role} must be a list of columns or a formula, not {type(spec).__name__}."
        )
    keys = spec if isinstance(spec, Iterable) and not isinstance(spec, str) else [spec]
    return [
        (_column_part(name),) for name in dict.fromkeys(frame.resolve(key, role) for key in keys)
    ]


def parse_covariates(
    spec: Any, frame: Frame, role: str, reserved: Mapping[Hashable, str]
) -> list[Parsed]:
    """`parse_terms`, refusing the bare time or subject column. None means no terms."""
    terms = [] if spec is None else parse_terms(spec, frame, role)
    for part, *others in terms:
        if part.is_column and not others and (use := reserved.get(part.columns[0])):
            why = (
                "the intercept curve already models it"
                if use == "time"
                else "ids are labels, not quantities"
            )
            raise ValueError(
                f"{role} names {part.text!r}, which is the {use} column: {why}. Remove it from "
                f"{role}."
            )
    return terms


@lru_cache(256)
def _parse_formula(text: str, role: str) -> list[list[tuple[str, bool]]]:
    """Each term's factors, as (text, whether it is a bare column)."""
    try:
        formula = Formula(text)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(
            f"{role}={text!r} is neither a column of X nor a valid formula "
            f"({str(error).splitlines()[0]}). Put names with spaces or symbols in a list, or in "
            "`backticks`."
        ) from None
    if not isinstance(formula, SimpleFormula):
        cure = (
            "Drop the left side and the ~: the outcome is fit's y."
            if "~" in text
            else "Name the grouping column with subject=."
        )
        raise ValueError(f"{role}={text!r} must list covariates only. {cure}")
    if "1" not in [str(term) for term in formula]:
        raise ValueError(
            f"{role}={text!r} removes the intercept, which every model has. Drop the 0 or -1."
        )
    literal, lookup = Factor.EvalMethod.LITERAL, Factor.EvalMethod.LOOKUP
    terms = [term.factors for term in formula if str(term) != "1"]
    if any(factor.eval_method is literal for term in terms for factor in term):
        raise ValueError(
            f"{role}={text!r} has a bare number as a factor. Put arithmetic in I(...)."
        )
    return [[(factor.expr, factor.eval_method is lookup) for factor in term] for term in terms]


def _expression(text: str, frame: Frame, role: str) -> Part:
    """Find the columns in an expression. A name that is called is a function, never a column."""
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        quoted[f"_quoted{len(quoted)}"] = match[1] or match[3]
        return f"_quoted{len(quoted) - 1}"

    nodes = list(ast.walk(ast.parse(_QUOTED.sub(stand_in, text), mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    names = [
        quoted.get(n.id, n.id)
        for n in nodes
        if isinstance(n, ast.Name) and all(n is not c.func for c in calls)
    ]
    known = TRANSFORMS.keys() | CONTEXT.keys() | {"int", "float", "str", "bool"}
    columns = [
        frame.resolve(name, role) for name in names if name in frame.names or name not in known
    ]
    wrapped = [c.args[0] for c in calls if getattr(c.func, "id", "") == "C" and c.args]
    categorical = [quoted.get(node.id, node.id) for node in wrapped if isinstance(node, ast.Name)]
    return Part(text, tuple(dict.fromkeys(columns)), False, tuple(categorical))


class Column(NamedTuple):
    """One coded covariate, with the term that it came from."""

    name: str
    term: Parsed


@dataclass
class Coding:
    """Codes terms as numeric columns, the same way at fit and at predict."""

    terms: list[Parsed]
    time: TimeAxis | None = None
    columns: list[Column] = field(default_factory=list)
    categories: dict[Hashable, list[Any]] = field(default_factory=dict)
    _text: set[Hashable] = field(default_factory=set)
    _spec: Any = None

    @property
    def sources(self) -> list[Hashable]:
        """The columns of X in use."""
        return list(
            dict.fromkeys(name for term in self.terms for part in term for name in part.columns)
        )

    def fit(self, frame: Frame) -> Array:
        """Learn the categories and any state of the transforms, and return the coded columns."""
        parts = [part for term in self.terms for part in term]
        declared = {name for part in parts for name in part.as_categories}
        bare = {part.columns[0] for part in parts if part.is_column}
        for name in self.sources:
            values = frame.column(name)
            is_time = self.time is not None and name == self.time.name
            if not is_time and not is_numeric(values):
                self._check_text(name, values, name in declared and name not in bare)
                self._text.add(name)
            if name in self._text or name in declared:
                self.categories[name] = categories_of(name, values)

        def width(part: Part) -> int:
            names = part.columns if part.is_column else part.as_categories
            return prod(
                len(self.categories[n]) for n in names if n in self._text or not part.is_column
            )

        check_size(len(frame), sum(prod(map(width, term)) for term in self.terms))
        if all(len(term) == 1 and term[0].is_column for term in self.terms):
            for term in self.terms:
                (name,), text = term[0].columns, term[0].text
                others = self.categories[name][1:] if name in self._text else []
                names = [f"{text}[T.{category}]" for category in others] or [text]
                self.columns += [Column(name, term) for name in names]
            return self.transform(frame)
        return self._fit_formula(frame)

    def _check_text(self, name: Hashable, values: pd.Series, declared: bool) -> None:
        if declared or isinstance(values.dtype, pd.CategoricalDtype):
            return
        if is_temporal(values):
            raise ValueError(
                f"The covariate {name!r} holds dates or durations. Convert it to a number, such as "
                "days since a start."
            )
        if mostly_numbers(values):
            quoted = name if str(name).isidentifier() else f"`{name}`"
            cure = (
                f" If categories were meant, write C({quoted}) in a formula, "
                "or use .astype('category')."
            )
            raise text_numbers_error(f"The covariate {name!r}", values, cure)

    def _numbers(self, frame: Frame, name: Hashable) -> Array:
        values = frame.column(name)
        if self.time is not None and name == self.time.name:
            return self.time.numbers(values)
        if not is_numeric(values):
            raise text_numbers_error(f"The covariate {name!r}", values.astype(object))
        return floats(values)

    def transform(self, frame: Frame) -> Array:
        """The coded columns: shape (columns, rows)."""
        if self._spec is not None:
            return self._finite(self._materialise(self._spec, frame))
        coded, row = np.empty((len(self.columns), len(frame))), 0
        for (part,) in self.terms:
            (name,), width = part.columns, 1
            if name in self._text:
                width = max(len(self.categories[name]) - 1, 1)
                codes = category_codes(name, frame.column(name), self.categories[name])
                coded[row : row + width] = codes == np.arange(1, width + 1)[:, None]
            else:
                coded[row] = self._numbers(frame, name)
            row += width
        return coded

    def _alias(self, name: Hashable) -> str:
        """Formulaic sees a bare column under this name, which cannot shadow or run anything."""
        return f"_column{self.sources.index(name)}_"

    def _fit_formula(self, frame: Frame) -> Array:
        def factor(part: Part) -> Factor:
            if part.is_column:
                return Factor(self._alias(part.columns[0]), eval_method="lookup")
            return Factor(part.text, eval_method="python")

        own = {Term([factor(part) for part in term]): term for term in self.terms}
        formula = SimpleFormula([Term([Factor("1", eval_method="literal")]), *own])
        matrix = self._materialise(formula, frame)
        self._spec = matrix.model_spec
        texts = {self._alias(name): _column_part(name).text for name in self.sources}
        names = [
            re.sub(r"_column\d+_", lambda m: texts.get(m[0], m[0]), n)
            for n in self._spec.column_names
        ]
        for term, indices in self._spec.term_indices.items():
            self.columns += [Column(names[index], own[term]) for index in indices if index]
        return self._finite(matrix)

    def _materialise(self, source: Any, frame: Frame) -> Any:
        data = {}
        for name in self.sources:
            values: Any = None if name in self._text else self._numbers(frame, name)
            if name in self.categories:
                codes = category_codes(name, frame.column(name), self.categories[name])
                categories = self.categories[name]
                values = (
                    pd.Categorical.from_codes(codes, categories)
                    if values is None
                    else np.array(categories)[codes]
                )
            for part in (part for term in self.terms for part in term if name in part.columns):
                data[self._alias(name) if part.is_column else name] = values
        table = pd.DataFrame(data, index=pd.RangeIndex(len(frame)), copy=False)
        settings = {} if source is self._spec else {"output": "numpy", "na_action": "ignore"}
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            try:
                return source.get_model_matrix(table, context=CONTEXT, **settings)
            except (FormulaicError, DataMismatchWarning, TypeError, ValueError) as error:
                formula = " + ".join(map(term_label, self.terms))
                raise ValueError(
                    f"The formula {formula!r} cannot be evaluated on X: {error}"
                ) from None

    def _finite(self, matrix: Any) -> Array:
        coded = np.ascontiguousarray(np.asarray(matrix, dtype=float).T[1:])
        bad = ~np.isfinite(coded)
        if bad.any():
            names = [
                column.name for column, rows in zip(self.columns, bad, strict=True) if rows.any()
            ]
            raise ValueError(
                f"The term {listed(names)} is NaN or inf in "
                f"{counted(bad.any(axis=0).sum(), 'row')}, as from the log of zero. Change the "
                "expression, or drop those rows."
            )
        return coded
