"""Puts together what measures a match of the linear game."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from gamekit import Profile
from gamekit.measure.history import Histories
from gamekit.measure.meters import Meter, WeightChange
from gamekit.solver.problems import Problem
from gamekit.strategies import Strategy
from games.linear import footprint, meters
from games.linear.certificate import LinearCertificate
from games.linear.classes.formulation import Formulation


def measures(
    form: Formulation,
    histories: Histories,
    averaged: bool,
    slack: float,
    dtype: torch.dtype,
    objective: Callable[[Strategy], Problem],
    profile: Callable[[Strategy, Strategy], Profile],
    signature: Callable[[Strategy], np.ndarray],
) -> tuple[LinearCertificate, list[Meter]]:
    """The last three are the game's own methods, which a subclass may have replaced."""
    admission, moments = form.admission, form.moments
    latest = meters.LatestRound(histories, objective, dtype if slack and moments else torch.float64)
    latest.moments = moments if slack and not averaged else None
    duals, regret = form.meters(latest)
    certificate = LinearCertificate(
        histories,
        profile,
        duals=duals,
        robust=form.robust,
        moments=moments,
        model=admission.known_model,
        signature=signature,
        slack=slack,
    )
    scores = math.prod(admission.model_shape[:-1])
    fits = partial(footprint.require_mixture, admission.shape[0], form.budget, scores=scores)
    limit, change = meters.MixtureLimit(histories, fits), WeightChange(histories, meters.distance)
    return certificate, [latest, duals, regret, limit, change]
