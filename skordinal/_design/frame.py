"""Reads columns from a pandas or polars frame, or from an array."""

from __future__ import annotations

import copy
import difflib
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from .._engine.rows import Array


def listed(values: Iterable[Any], most: int = 6) -> str:
    """Quote a few values for a message."""
    values = [
        value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value
        for value in values
    ]
    shown = ", ".join(repr(value)[:60] for value in values[:most])
    return shown + (f" and {len(values) - most} more" if len(values) > most else "")


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "s")


def from_narwhals(series: Any) -> pd.Series:
    """Convert without pyarrow, keeping categories, time zones and large integers."""
    dtype = series.dtype
    if dtype == nw.Enum:
        categories = series.cat.get_categories().to_list()
        return pd.Series(pd.Categorical(series.to_list(), categories, ordered=True))
    values = pd.Series(series.to_numpy())
    if dtype == nw.Datetime and dtype.time_zone:
        return values.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return values


class Frame:
    """Any X as named columns. An array's are called x0, x1, ..."""

    def __init__(self, X: Any) -> None:
        self._columns: dict[Hashable, pd.Series] = {}
        self.index: pd.Index | None = None
        self.is_frame = True
        if isinstance(X, pd.DataFrame):
            self._data, self.index, self.names = X, X.index, X.columns.tolist()
        elif nw.dependencies.is_into_dataframe(X):
            self._data = nw.from_native(X, eager_only=True)
            self.names = self._data.columns
        else:
            if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
                X = np.asarray(X, dtype=object)
            self._data = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
            self.names, self.is_frame = [f"x{i}" for i in range(self._data.shape[1])], False
        self._length = len(self._data)
        if not self._length:
            raise ValueError("X has 0 samples (rows); at least 1 is required.")

    def __len__(self) -> int:
        return self._length

    def resolve(self, key: Hashable, role: str = "The model", by_position: bool = True) -> Hashable:
        """The name of the column with this name or, failing that, position."""
        if isinstance(key, Hashable) and key in self.names:
            if self.names.count(key) > 1:
                raise ValueError(f"X has more than one column named {key!r}. Rename or drop one.")
            return key
        if by_position and isinstance(key, Integral) and not isinstance(key, bool):
            if not -len(self.names) <= int(key) < len(self.names):
                raise ValueError(
                    f"{role} asks for column {key}, but X has {len(self.names)} feature(s)."
                )
            return self.resolve(self.names[int(key)], role)
        folded = {str(name).strip().casefold(): name for name in self.names}
        near = difflib.get_close_matches(str(key).strip().casefold(), folded, 1)
        hint = f"Did you mean {folded[near[0]]!r}?" if near else f"X has {listed(self.names, 12)}."
        raise ValueError(f"{role} needs the column {key!r}, which is not in X. {hint}")

    def column(self, key: Hashable) -> pd.Series:
        """One column, by name or position."""
        name = self.resolve(key)
        if name not in self._columns:
            self._columns[name] = self._read(self.names.index(name))
        return self._columns[name]

    def _read(self, position: int) -> pd.Series:
        if self.index is not None:
            return self._data[self._data.columns[position]]
        if self.is_frame:
            return from_narwhals(self._data[:, position])
        return pd.Series(self._data[:, position], copy=False)

    def _with(self, columns: dict[Hashable, pd.Series], length: int) -> Frame:
        """A frame of other rows, in which only the given columns can be read."""
        part = copy.copy(self)
        part._columns, part._length, part._data = columns, length, None
        return part

    def keep(self, mask: Array, names: Iterable[Hashable]) -> Frame:
        """The named columns of some rows."""
        return self._with({name: self.column(name)[mask] for name in names}, int(mask.sum()))

    def repeated(self, names: Iterable[Hashable], name: Hashable, values: Any) -> Frame:
        """The named columns of the first row, repeated beside a new column."""
        columns = {n: self.column(n).iloc[[0] * len(values)] for n in names if n != name}
        part = self._with(columns | {name: pd.Series(values)}, len(values))
        part.names = list(part._columns)
        return part

    def to_pandas(self) -> pd.DataFrame:
        if self.index is not None:
            return self._data
        return pd.DataFrame({name: self._read(i) for i, name in enumerate(self.names)})

    def with_columns(self, new: dict[str, Array], order: list[Hashable] | None = None) -> Any:
        """X and new columns, as a frame of X's own kind; ``order`` selects among them all."""
        if self.is_frame and self.index is None:
            added = nw.from_dict(new, backend=nw.get_native_namespace(self._data))
            joined = self._data.with_columns(*(added[name] for name in new))
            return (
                joined if order is None else joined[:, [joined.columns.index(n) for n in order]]
            ).to_native()
        table = self.to_pandas().set_axis(self.names, axis=1)
        joined = pd.concat([table, pd.DataFrame(new, index=table.index, copy=False)], axis=1)
        return joined if order is None else joined[order]
