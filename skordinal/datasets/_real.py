"""Loaders of the data sets that ship with the package."""

from importlib.resources import files
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

_FOLDER = files("skordinal.datasets")


def _read(name: str) -> pd.DataFrame:
    with (_FOLDER / "data" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def _package(
    name: str,
    frame: pd.DataFrame,
    target: str,
    return_X_y: bool,
    as_frame: bool,
    features: list[str] | None = None,
    weight: str | None = None,
) -> Any:
    """Split a frame into what a loader returns."""
    features = features or list(frame.columns.drop(target))
    parts = {"data": frame[features].copy(), "target": frame[target].copy()}
    if weight is not None:
        parts["sample_weight"] = frame[weight].copy()
    if not as_frame:
        for column in parts["data"].select_dtypes(exclude="number"):
            parts["data"][column] = pd.factorize(frame[column], sort=True)[0]
        parts["data"] = parts["data"].astype(float)
        parts = {key: part.to_numpy(copy=True) for key, part in parts.items()}
    if return_X_y:
        return tuple(parts.values())
    return Bunch(
        **parts,
        frame=frame if as_frame else None,
        feature_names=features,
        DESCR=(_FOLDER / "descr" / f"{name}.md").read_text(encoding="utf-8"),
    )


def load_pbc(*, return_X_y: bool = False, as_frame: bool = True) -> Any:
    """Load edema (0 to 2) at 1,945 visits of 312 Mayo Clinic patients with liver disease.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    as_frame : bool, default=True
        Give pandas objects. Otherwise give arrays, in which ``sex`` is 1 for men.

    Returns
    -------
    Bunch or tuple
        ``data`` (``id``, ``day``, ``bilirubin``, ``albumin``, ``sex``, ``age``, ``treated``),
        ``target``, ``frame`` (both together; None for arrays), ``feature_names``, and ``DESCR``,
        which explains the columns and credits the study (Murtaugh et al. 1994).

    Examples
    --------
    >>> from skordinal.datasets import load_pbc
    >>> X, y = load_pbc(return_X_y=True)
    >>> X.shape, X["id"].nunique(), y.name
    ((1945, 7), 312, 'edema')
    """
    return _package("pbc", _read("pbc"), "edema", return_X_y, as_frame)


def load_wine(*, return_X_y: bool = False, as_frame: bool = True) -> Any:
    """Load the bitterness (1 to 5) of eight bottles of wine, each rated by nine judges.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    as_frame : bool, default=True
        Give pandas objects. Otherwise give arrays, in which ``"warm"`` and ``"yes"`` are 1.

    Returns
    -------
    Bunch or tuple
        ``data`` (``judge``, ``temp``, ``contact``), ``target``, ``frame`` (both together; None
        for arrays), ``feature_names``, and ``DESCR``, which explains the columns and credits the
        study (Randall 1989).

    Examples
    --------
    >>> from skordinal.datasets import load_wine
    >>> load_wine().frame.head(2)
       judge  temp contact  rating
    0      1  cold      no       2
    1      1  cold      no       3
    """
    return _package("wine", _read("wine"), "rating", return_X_y, as_frame)


def load_back_pain(*, return_X_y: bool = False, as_frame: bool = True) -> Any:
    """Load the progress (1, worse, to 6, complete relief) of 101 patients with back pain.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    as_frame : bool, default=True
        Give pandas objects instead of arrays.

    Returns
    -------
    Bunch or tuple
        ``data`` (``x1``, ``x2``, ``x3``), ``target``, ``frame`` (both together; None for arrays),
        ``feature_names``, and ``DESCR``, which explains the columns and credits the study (Doran
        and Newell 1975).

    Examples
    --------
    >>> from skordinal.datasets import load_back_pain
    >>> load_back_pain().target.value_counts().sort_index().tolist()
    [5, 14, 18, 20, 28, 16]
    """
    return _package("back_pain", _read("back_pain"), "pain", return_X_y, as_frame)


def load_tvsfp(
    *,
    target: str = "thks4",
    weighted: bool = False,
    return_X_y: bool = False,
    as_frame: bool = True,
) -> Any:
    """Load what 1,600 pupils knew of tobacco and health after a smoking prevention trial.

    Parameters
    ----------
    target : {"thks4", "thks"}, default="thks4"
        The outcome: the score merged into four levels (1 to 4), or as recorded (0 to 7).
    weighted : bool, default=False
        Give one row for each arm and level that occurs, with its count as ``sample_weight``.
    return_X_y : bool, default=False
        Return ``(data, target)``, or ``(data, target, sample_weight)`` if `weighted`, instead of
        a Bunch.
    as_frame : bool, default=True
        Give pandas objects instead of arrays.

    Returns
    -------
    Bunch or tuple
        ``data`` (``cc``, ``tv``), ``target``, ``sample_weight`` if `weighted`, ``frame`` (the
        data with both outcomes, or with the target and ``count``; None for arrays),
        ``feature_names``, and ``DESCR``, which explains the columns and credits the study (Flay
        et al. 1988).

    Examples
    --------
    >>> from skordinal.datasets import load_tvsfp
    >>> load_tvsfp().frame.shape
    (1600, 4)
    >>> X, y, counts = load_tvsfp(weighted=True, return_X_y=True)
    >>> len(X), int(counts.sum())
    (16, 1600)
    """
    if target not in ("thks4", "thks"):
        raise ValueError(f"target must be 'thks4' or 'thks', not {target!r}.")
    arms = ["cc", "tv"]
    counts = _read("tvsfp").melt(arms, var_name="thks").astype("int64").sort_values([*arms, "thks"])
    frame = counts.loc[counts.index.repeat(counts["value"]), [*arms, "thks"]].reset_index(drop=True)
    frame["thks4"] = frame["thks"].clip(1, 4)
    if weighted:
        frame = frame.groupby([*arms, target]).size().reset_index(name="count")
    weight = "count" if weighted else None
    return _package("tvsfp", frame, target, return_X_y, as_frame, arms, weight)
