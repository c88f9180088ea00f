"""Three textbook results on matrix games. Writes matrix_dynamics.png."""

from matplotlib.figure import Figure

from gamekit import FictitiousPlay, NoRegret, play
from games import rock_paper_scissors, shapley
from players import BestResponse, Hedge, OptimisticHedge

game, best, lean = rock_paper_scissors(), BestResponse(), [0.6, 0.3, 0.1]
average, last = NoRegret(), NoRegret(outcome="last")
panels = {
    "Fictitious play": {
        "rock-paper-scissors": (game, best, best, FictitiousPlay()),
        "Shapley's game": (shapley(), best, best, FictitiousPlay()),
    },
    "Hedge in rock-paper-scissors": {
        "average": (game, Hedge(opening=lean), Hedge(), average),
        "last move": (game, Hedge(opening=lean), Hedge(), last),
        "optimistic, last move": (game, OptimisticHedge(opening=lean), OptimisticHedge(), last),
    },
}

figure = Figure(figsize=(9, 3.5), layout="constrained")
for ax, (title, matches) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
    for label, match in matches.items():
        result = play(*match, rounds=3000)
        print(f"{title}, {label}: {result.verdict}")
        ax.loglog("round", "gap", data=result.to_frame(), label=label)
    ax.set(title=title, xlabel="round", ylabel="certified gap", ylim=(1e-4, 3))
    ax.legend(loc="lower left")
figure.savefig("matrix_dynamics.png")
