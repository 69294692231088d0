"""The one place where X, y and the weights become checked arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._engine.rows import Array
from .columns import require_columns
from .frame import Frame
from .outcome import read_vector, read_weights


@dataclass(frozen=True)
class Schema:
    """The columns that X had at fit."""

    names: list[Hashable]
    is_frame: bool
    owner: str

    def read(self, X: Any, needed: Iterable[Hashable] = ()) -> Frame:
        """Frames are matched by name, and anything else by position."""
        frame = Frame(X)
        if not (frame.is_frame and self.is_frame):
            if len(frame.names) != len(self.names):
                raise ValueError(
                    f"X has {len(frame.names)} features, but {self.owner} is expecting "
                    f"{len(self.names)} features as input."
                )
            frame.names = self.names
        for name in needed:
            frame.resolve(name, by_position=False)
        require_columns(frame, needed)
        return frame


def complete_rows(
    frame: Frame, names: list[Hashable], y: Any, sample_weight: Any
) -> tuple[Frame, pd.Series, Array | None]:
    """Leave out rows of zero weight, and require the rest to be complete."""
    outcome, weights = read_vector(y, frame, "y"), read_weights(sample_weight, frame)
    if weights is not None and not weights.all():
        kept = weights > 0
        frame, outcome, weights = frame.keep(kept, names), outcome[kept], weights[kept]
    require_columns(frame, names, outcome)
    if weights is not None and np.all(weights == 1):
        weights = None
    if len(frame) == 1:
        raise ValueError(
            "X has 1 sample (row) in use, and so one class: there is nothing to model."
        )
    return frame, outcome, weights
