"""The papers' experiments: name -> ("module:function", description). Nothing heavy is imported."""

EXPERIMENTS: dict[str, tuple[str, str]] = {
    name: (f"scenarios.papers.{place}", description)
    for name, place, description in [
        ("balcan-geometry", "geometry:flips", "Figures 1 and 2: the boundary flips every round"),
        ("balcan-synthetic", "figures:on_synthetic", "Figures 3 and 4: AT and OAT, over seeds"),
        ("balcan-mnist", "figures:on_mnist", "Figure 5: AT and OAT on MNIST 0 v 1, as ε grows"),
        ("balcan-steps", "figures:by_steps", "Figure 6: more gradient steps in each round"),
        ("balcan-theorems", "theorems:balcan", "Every theorem, on populations and on samples"),
        ("balcan-correlation", "theorems:correlation", "Correlation undoes the mean shift"),
        (
            "suggala-theorems",
            "theorems:suggala",
            "Trade-offs over all classifiers, by minimum cuts",
        ),
        ("suggala-training", "risks:training", "Training on R_adv and on G_adv, with no margin"),
        ("suggala-subspace", "risks:subspace", "Zero standard risk with high adversarial risk"),
        ("suggala-width", "risks:width", "Robustness and accuracy as a network widens"),
        ("neural-stability", "stability:by_steps", "Do better responses destabilise a network?"),
    ]
}
