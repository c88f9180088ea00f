"""A scikit-learn pipeline as one linear rule of the rows that enter it.

Trying a few rows cannot prove that a step is affine, so only steps that are known to be are taken.
Their slopes are then read off by changing one feature at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import decomposition, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing  # Public, despite its name.
from torch import Tensor

from games.analysis.foreign import certifiable
from games.analysis.subjects import Subject
from games.arguments import alignment
from games.linear.classifier import Classifier, read_rows

#: These change each feature on its own.
SCALERS = (
    *(preprocessing.StandardScaler, preprocessing.RobustScaler),
    *(preprocessing.MaxAbsScaler, preprocessing.MinMaxScaler),
)
#: An imputer counts, because it leaves complete rows as they are.
AFFINE = *SCALERS, decomposition.PCA, decomposition.TruncatedSVD, SelectorMixin, SimpleImputer
ENCODERS = preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder
#: The most entries of dense probes that go through the steps at once.
BLOCK = 2**22
#: How far scores may differ, as a share of the largest, where the steps compute in float32.
ROUNDING = 1e-4

#: What a pipeline makes of rows of features.
Transform = Callable[[Any], np.ndarray | sparse.csr_array]
#: The (k, d) weights of the whole pipeline, how much it stretches each feature, and what it makes
#: of a row of zeros.
Composed = tuple[np.ndarray, np.ndarray, Any]


def subject(estimator: Any, X: Any) -> Subject:
    """A fitted classifier, or a search or a pipeline that ends in one."""
    *steps, estimator = _steps(estimator)
    fitted = getattr([*steps, estimator][0], "feature_names_in_", None)
    names = alignment.names_of(X) if fitted is None else tuple(fitted)
    X = alignment.columns(X, names)
    training = (estimator.lam, estimator.loss) if hasattr(estimator, "lam") else (None, None)
    if not steps:
        rows = read_rows(X)
        return Subject(certifiable(estimator, rows), rows, names, None, None, *training)

    filled, texts = _entering(steps[0], X, names)
    for step in steps[1:]:
        _require_affine(step)
    rows, features, fixed, decode = _indicators(filled, names, texts)

    def transform(table: Any) -> np.ndarray | sparse.csr_array:
        named = fitted is not None and not sparse.issparse(table)
        table = pd.DataFrame(table).set_axis(fitted, axis=1) if named else table
        for step in steps:
            table = step.transform(table)
        return sparse.csr_array(table) if sparse.issparse(table) else np.asarray(table, float)

    last = certifiable(estimator, transform(decode(rows[:1])))
    compose = _scaled if all(isinstance(step, SCALERS) for step in steps) else _probed
    slopes, lengths, origin = compose(lambda x: transform(decode(x)), last.weights, _sizes(rows))
    rule = Classifier(slopes, (origin @ last.weights.T)[0] + last.intercepts, last.classes)
    if filled is not X:
        _require_same(rule.scores(rows), last.scores(transform(X)))
    spread = 1 / np.where((lengths > 0) & (True if fixed is None else ~fixed), lengths, 1)
    return Subject(rule, rows, features, fixed, spread, *training)


def _sizes(rows: Any) -> np.ndarray | sparse.csr_array:
    """A (1, d) row of changes, each large enough not to be lost beside its feature's mean."""
    sizes = abs(rows).max(axis=0)
    sizes = np.asarray(sizes.toarray() if sparse.issparse(rows) else sizes, float).reshape(1, -1)
    sizes = np.where(sizes > 0, sizes, 1.0)
    return sparse.csr_array(sizes) if sparse.issparse(rows) else sizes


def _probed(transform: Transform, W: np.ndarray, sizes: Any) -> Composed:
    width, slopes, lengths = sizes.shape[1], [], []
    origin, change = transform(0 * sizes), sizes.sum(axis=0)
    probes, step = sparse.diags_array(change).tocsr(), max(1, BLOCK // width)
    for start in [0] if sparse.issparse(sizes) else range(0, width, step):
        block = probes if sparse.issparse(sizes) else probes[start : start + step].toarray()
        changes = transform(block) - origin[np.zeros(block.shape[0], int)]
        slopes.append(changes @ W.T)
        lengths.append(np.sqrt((changes * changes).sum(axis=1)))
    return np.vstack(slopes).T / change, np.hstack(lengths) / change, origin


def _scaled(transform: Transform, W: np.ndarray, sizes: Any) -> Composed:
    """Scalers keep the features apart, so one probe can change them all."""
    origin = transform(0 * sizes)
    factors = (transform(sizes) - origin).sum(axis=0) / sizes.sum(axis=0)
    return W * factors, abs(factors), origin


def _require_same(ours: np.ndarray, theirs: np.ndarray) -> None:
    if not np.allclose(ours, theirs, rtol=0, atol=ROUNDING * (1 + abs(theirs).max())):
        raise ValueError(
            "this pipeline does more with a missing cell than put one number in its place, so "
            "it cannot be certified on such rows; leave them out"
        )


def _indicators(
    X: Any, names: alignment.Names, texts: set[int]
) -> tuple[Any, alignment.Names, np.ndarray | None, Callable[[Any], Any]]:
    """The rows with indicators for the `texts`, their names, a mask of those, and the way back.

    A column's first level has no indicator, so a row of zeros is a real row.
    """
    if not texts:
        rows = read_rows(X)
        rows = rows.numpy(force=True) if isinstance(rows, Tensor) else rows
        return rows, names, None, lambda probes: probes
    frame, blocks, features, levels = pd.DataFrame(X), [], [], {}
    for j, name in enumerate(names or map(str, range(frame.shape[1]))):
        if j in texts:
            codes, levels[j] = pd.factorize(frame.iloc[:, j], use_na_sentinel=False)
            blocks.append(codes[:, None] == np.arange(1, len(levels[j])))
            features += [f"{name}={level}" for level in levels[j][1:]]
        else:
            blocks.append(np.asarray(read_rows(frame.iloc[:, [j]], what=f"the column {name!r}")))
            features.append(name)
    owners = np.repeat(range(len(blocks)), [block.shape[1] for block in blocks])

    def decode(probes: np.ndarray) -> pd.DataFrame:
        parts = (probes[:, owners == j] for j in range(len(blocks)))
        columns = [
            levels[j][(part @ np.arange(1, len(levels[j]))).astype(int)]
            if j in texts
            else part[:, 0]
            for j, part in enumerate(parts)
        ]
        return pd.DataFrame(dict(zip(names or range(len(blocks)), columns, strict=True)))

    return np.hstack(blocks, dtype=float), features, np.isin(owners, [*texts]), decode


def _steps(estimator: Any) -> list[Any]:
    """The steps within any nesting of pipelines and searches."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    # A subclass may have its own idea of what to do with its steps.
    if type(estimator) is Pipeline:
        return [step for _, part in estimator.steps for step in _steps(part)]
    return [] if isinstance(estimator, str | None) else [estimator]


def _entering(first: Any, X: Any, names: alignment.Names) -> tuple[Any, set[int]]:
    """X with the numbers that the first step fills in, and the columns that are its categories.

    What else it does must be affine.
    """
    places = pd.DataFrame([range(np.shape(X)[1])], columns=names)
    split = isinstance(first, ColumnTransformer)
    texts, used = set(), set()
    fills: dict[int, float] = {}
    for _, part, key in first.transformers_ if split else [("", first, slice(None))]:
        columns, steps = np.ravel(_safe_indexing(places, key, axis=1)).tolist(), _steps(part)
        if not columns or part == "drop":
            continue
        used.update(columns)
        if split and any(isinstance(step, ENCODERS) for step in steps):
            texts.update(columns)
            steps = [step for step in steps if not isinstance(step, (*ENCODERS, SimpleImputer))]
        elif steps and isinstance(steps[0], SimpleImputer):
            fills |= dict(zip(columns, np.nan_to_num(steps[0].statistics_), strict=True))
        for step in steps:
            _require_affine(step)
    if sparse.issparse(X) or not (fills or len(used) < places.size):
        return X, texts
    frame = pd.DataFrame(X).set_axis(range(places.size), axis=1)
    for j in frame.columns.difference(used):
        if frame[j].dtype.kind not in "biuf" or frame[j].hasnans:
            frame[j] = frame[j].iloc[0]  # A category of one level has no indicator.
            texts.add(j)
    frame = frame.astype(dict.fromkeys(fills.keys() - texts, float))
    return frame.fillna({j: fills[j] for j in fills.keys() - texts}).set_axis(
        places.columns, axis=1
    ), texts


def _branches(step: Any) -> Iterator[Any]:
    parts = step.transformers_ if isinstance(step, ColumnTransformer) else step.transformer_list
    return (part[1] for part in parts)


def _require_affine(part: Any) -> None:
    for step in _steps(part):
        identity = isinstance(step, preprocessing.FunctionTransformer) and step.func is None
        known = isinstance(step, AFFINE) and step.transform.__module__.startswith("sklearn.")
        # These would give a jump at the end of a range, or at one value.
        jumps = getattr(step, "clip", False) or pd.notna(getattr(step, "missing_values", None))
        if isinstance(step, ColumnTransformer | FeatureUnion):
            for branch in _branches(step):
                _require_affine(branch)
        elif jumps or not (identity or known):
            raise ValueError(
                f"the step {step!r:.80} is not known to be linear, so the pipeline cannot be "
                "certified; audit the later steps on the rows that this one gives"
            )
