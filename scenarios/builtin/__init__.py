"""The scenarios that have a name. Nothing heavy is imported."""

from pathlib import Path

FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

#: Each of the papers' experiments: its class in `scenarios.papers`, and what it shows.
EXPERIMENTS = {
    "balcan-geometry": ("geometry:Flips", "Figures 1 and 2: the boundary flips every round"),
    "balcan-synthetic": ("figures:Synthetic", "Figures 3 and 4: AT and OAT, over seeds"),
    "balcan-mnist": ("figures:Mnist", "Figure 5: AT and OAT on MNIST 0 v 1, as ε grows"),
    "balcan-steps": ("figures:Steps", "Figure 6: more gradient steps in each round"),
    "balcan-theorems": ("theorems:Balcan", "Every theorem, on populations and on samples"),
    "balcan-correlation": ("theorems:Correlation", "Correlation undoes the mean shift"),
    "suggala-theorems": ("theorems:Suggala", "Trade-offs over all classifiers, by minimum cuts"),
    "suggala-training": ("risks:Training", "Training on R_adv and on G_adv, with no margin"),
    "suggala-subspace": ("risks:Subspace", "Zero standard risk with high adversarial risk"),
    "suggala-width": ("risks:Width", "Robustness and accuracy as a network widens"),
    "neural-stability": ("stability:Stability", "Do better responses destabilise a network?"),
}
