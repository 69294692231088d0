"""Sizes past which a fit is refused before it spends memory."""

MAX_LEVELS = 200
MAX_CATEGORIES = 500
MAX_PARAMETERS = 2000
#: Rows times parameters.
MAX_CELLS = 400_000_000
#: Points a dimension, for one and two random effects.
MAX_POINTS = {1: 300, 2: 100}
MAX_DEGREE = 5


def check_size(n_rows: int, n_parameters: int) -> None:
    cure = "Use fewer terms, knots, categories or levels."
    if n_parameters > MAX_PARAMETERS:
        raise ValueError(
            f"The model needs {n_parameters:,} design columns, past the limit of "
            f"{MAX_PARAMETERS:,}. {cure}"
        )
    if n_rows * n_parameters > MAX_CELLS:
        raise ValueError(
            f"The design has {n_rows:,} rows x {n_parameters:,} columns, past the limit of "
            f"{MAX_CELLS:,} cells. {cure}"
        )
