"""What the columns of a report's tables mean."""

from collections.abc import Iterable, Mapping

from scenarios.spec.scenario import Scenario

#: Said of a column that is not in `MEANINGS`, and that its report does not explain.
UNKNOWN = "A figure that your own game or analysis reports."

MEANINGS = {
    "method": "The players and the dynamics, by name. An “equilibrium” is solved for, not played.",
    "adversary": "The player that attacks, or that chooses the row of a matrix.",
    "defender": "The player that trains the model, or that chooses the column of a matrix.",
    "dynamics": "The rule by which the players take turns.",
    "seed": "The seed of the run's random numbers.",
    "round": "The number of the round. Each side moves once in a round.",
    "verdict": (
        "What play did. “Converged” means that the gap is proved to be within the tolerance. "
        "“Stationary” means that both sides' gradients vanish, which proves no equilibrium. A "
        "“cycle” repeats exactly, “oscillating” play repeats roughly, and “diverged” play grows "
        "without bound. “Undecided” means that none of these was shown, although the gap may be "
        "small or falling."
    ),
    "gap": (
        "How much the two sides together could still gain by changing their strategies, at the "
        "end. It is zero at an equilibrium."
    ),
    "defender_excess": (
        "How far the defender's loss under the worst attack is above the least that is possible. "
        "Zero is optimal. It can be small while the gap is large, since the gap judges the "
        "adversary too."
    ),
    "adversary_gain": "The part of the gap that the adversary could gain by changing alone.",
    "defender_gain": "The part of the gap that the defender could gain by changing alone.",
    "worst_case_loss": "The defender's loss under the worst attack on its strategy.",
    "payoff_mismatch": (
        "How far the payoffs earned in play are from those of the average strategies. Play has "
        "not converged while this is large, however small the gap."
    ),
    "gradient_norm": (
        "The length of both sides' gradients together, less any part that pushes against a "
        "constraint. It is zero at a stationary point."
    ),
    "local_equilibrium": (
        "Of the runs that ended at a stationary point, the share in which no side was found to "
        "gain by a small step of its own."
    ),
    "wasserstein": (
        "How far, on average, the generator's samples must be moved to give the true distribution."
    ),
    "last_gap": "The gap of the last round's moves.",
    "average_gap": "The gap of the average strategies.",
    "correlated_gap": (
        "How much the sides could have gained, on average, by each keeping to one action "
        "throughout. It is zero at a coarse correlated equilibrium."
    ),
    "swap_gap": (
        "How much the sides could have gained, on average, by each replacing every one of its "
        "actions with the best one for the rounds in which it was played. It is zero at a "
        "correlated equilibrium."
    ),
    "adversary_mean_payoff": "What the adversary earned in a round, on average.",
    "defender_mean_payoff": "What the defender earned in a round, on average.",
    "rate": (
        "The power of the round t as which the gap, or else the gradient norm, falls, fitted to "
        "the last nine tenths of each run in which it does so. At -1, ten times the rounds give "
        "a tenth of the gap."
    ),
    "utility": "The adversary's payoff in the last round. In a zero-sum game, the defender's loss.",
    "defender_utility": "The defender's payoff in the last round.",
    "weight_change": "How far the model's weights moved in one round.",
    "accuracy": "The share of rows classified correctly with no attack, on the test rows if any.",
    "robust_accuracy": "The share of rows that stay correct under the worst attack on each.",
    "estimated_robust_accuracy": (
        "The share of rows that stay correct under a gradient attack. A stronger attack could "
        "lower it."
    ),
    "nonrobust_weight": (
        "The share of the model's squared weight that lies on non-robust features, which are "
        "those whose link with the label an attack can reverse."
    ),
    "R": "The standard risk: the share of rows classified wrongly with no attack.",
    "estimated_G_adv": (
        "The usual adversarial risk: the share of rows that are wrong after a gradient attack."
    ),
    "estimated_R_adv": (
        "The adversarial risk of Suggala et al.: the share of rows on which a gradient attack "
        "makes the model go wrong without changing the base classifier's answer."
    ),
    "rounds_to_gap": (
        "The first round with a gap within the target, or within the tolerance if no target is "
        "set. If only some runs got there, the brackets say how many."
    ),
    "seconds_to_gap": "The seconds of play until that round.",
}


def of_scenario(scenario: Scenario, keys: Iterable[str]) -> dict[str, str]:
    """The meanings of the columns that a scenario makes itself."""
    meanings = {
        key: "A key of the scenario, with the value that the grid gives it in this row."
        for key in keys
        if key not in MEANINGS
    }
    for name, column in scenario.columns.items():
        metric = column["metric"].replace("_", " ")
        meanings[name] = (
            f"The {metric} in round {column['at']}."
            if "at" in column
            else f"The mean {metric} over the last {column['last']} rounds."
        )
    return meanings


def explain(columns: Iterable[str], own: Mapping[str, str]) -> dict[str, list[str]]:
    """Each meaning, with the columns that have it. A report's `own` meanings come first."""
    found: dict[str, list[str]] = {}
    for column in columns:
        found.setdefault(own.get(column) or MEANINGS.get(column, UNKNOWN), []).append(column)
    return found
