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

from games.analysis.foreign import certifiable
from games.analysis.subjects import Subject
from games.arguments import alignment
from games.linear.classifier import Classifier, Rows, read_rows

#: An imputer counts, because it leaves complete rows as they are.
AFFINE = (
    *(preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MaxAbsScaler),
    *(preprocessing.MinMaxScaler, decomposition.PCA, decomposition.TruncatedSVD),
    *(SelectorMixin, SimpleImputer),
)
ENCODERS = preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder
#: The most entries of dense probes that go through the steps at once.
BLOCK = 2**22

#: What a pipeline makes of rows of features.
Transform = Callable[[Any], np.ndarray | sparse.csr_array]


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

    texts = _encoded(steps[0], names, np.shape(X)[1])
    for step in steps[1:]:
        _require_affine(step)
    rows, features, fixed, decode = _indicators(X, names, texts)

    def transform(probes: Any) -> np.ndarray | sparse.csr_array:
        probes = decode(probes)
        probes = probes if fitted is None else pd.DataFrame(probes, columns=fitted)
        for step in steps:
            probes = step.transform(probes)
        return sparse.csr_array(probes) if sparse.issparse(probes) else np.asarray(probes, float)

    last = certifiable(estimator, transform(rows[:1]))
    W, b, lengths = _compose(transform, last, rows)
    spread = 1 / np.where((lengths > 0) & (True if fixed is None else ~fixed), lengths, 1)
    return Subject(Classifier(W, b, last.classes), rows, features, fixed, spread, *training)


def _compose(
    transform: Transform, last: Classifier, rows: Rows
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """W, (k, d), and b, (k,), of the whole pipeline, and how much it stretches each feature."""
    width, slopes, lengths = rows.shape[1], [], []
    # A change as large as the feature itself is not lost beside the feature's mean.
    sizes = abs(rows).max(axis=0)
    sizes = sizes.toarray().ravel() if sparse.issparse(rows) else np.asarray(sizes, float)
    sizes = np.where(sizes > 0, sizes, 1.0)
    probes, step = sparse.diags_array(sizes).tocsr(), max(1, BLOCK // width)
    for start in [0] if sparse.issparse(rows) else range(0, width, step):
        block = probes if sparse.issparse(rows) else probes[start : start + step].toarray()
        zero = transform(0 * block)
        changes = transform(block) - zero
        slopes.append(changes @ last.weights.T)
        lengths.append(np.sqrt((changes * changes).sum(axis=1)))
    b = (zero[:1] @ last.weights.T)[0] + last.intercepts
    return np.vstack(slopes).T / sizes, b, np.hstack(lengths) / sizes


def _indicators(
    X: Any, names: alignment.Names, texts: set[int]
) -> tuple[Any, alignment.Names, np.ndarray | None, Callable[[Any], Any]]:
    """The rows with indicators for the `texts`, their names, a mask of those, and the way back.

    A column's first level has no indicator, so a row of zeros is a real row.
    """
    if not texts:
        rows = read_rows(X)
        dense = not sparse.issparse(rows) and not isinstance(rows, np.ndarray)
        return rows.numpy(force=True) if dense else rows, names, None, lambda probes: probes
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
    if isinstance(estimator, Pipeline):
        return [step for _, part in estimator.steps for step in _steps(part)]
    return [] if isinstance(estimator, str | None) else [estimator]


def _encoded(first: Any, names: alignment.Names, width: int) -> set[int]:
    """The columns that the first step takes as categories. What else it does must be affine."""
    if not isinstance(first, ColumnTransformer):
        _require_affine(first)
        return set()
    found, places = set(), pd.Series(range(width), names)
    for _, part, columns in first.transformers_:
        if not any(isinstance(step, ENCODERS) for step in _steps(part)):
            _require_affine(part)
        elif any(isinstance(key, str) for key in np.ravel(columns)):
            found.update(places.loc[columns].tolist())
        else:
            found.update(places.iloc[columns].tolist())
    return found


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
