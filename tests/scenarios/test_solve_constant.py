"""What `gamekit solve` says when one class is rare."""

import json

import numpy as np
import pandas as pd

from scenarios.cli import main


def test_a_constant_is_called_one_and_each_class_has_its_figures(tmp_path, capsys):
    rng, rare = np.random.default_rng(0), np.arange(500) < 30
    frame = pd.DataFrame(rng.normal(size=(500, 6)) + 0.5 * rare[:, None], columns=list("abcdef"))
    frame.assign(label=np.where(rare, "fraud", "fair")).to_csv(tmp_path / "t.csv", index=False)
    assert (
        main(["solve", str(tmp_path / "t.csv"), "--eps", "0.2", "--out", str(tmp_path / "o")]) == 0
    )
    text = " ".join(capsys.readouterr().out.split())
    assert "The best model is a constant: it answers 'fair' for every row" in text
    assert "class 'fair' 100.0% 100.0% class 'fraud' 0.0% 0.0%" in text
    summary = json.loads((tmp_path / "o/summary.json").read_text())
    assert summary["constant"] and not summary["kept"] and set(summary["radii"]) == {0, None}
    assert summary["by_class"] == [
        {"label": "fair", "rows": 470, "accuracy": 1, "robust_accuracy": 1},
        {"label": "fraud", "rows": 30, "accuracy": 0, "robust_accuracy": 0},
    ]


def test_bounds_allow_for_the_rounding_of_a_file(tmp_path):
    X = (np.float32([[0], [0.2], [0.9], [1]]) - 0.1307) / 0.3081
    np.savez(tmp_path / "t.npz", X=X, y=[0, 0, 1, 1])
    bounds = [repr((end - 0.1307) / 0.3081) for end in (0, 1)]
    assert main(["solve", str(tmp_path / "t.npz"), "--eps", "0.1", "--bounds", *bounds]) == 0
