"""From a CSV file to a certified model, and the order in which its features drop out."""

from sklearn.datasets import load_wine

from games import RobustModel, eps_path, read_dataset

load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)

data = read_dataset("wine.csv", classes=(0, 1), split=0.3, standardize=True)
print(data.describe())

game = data.game(eps=0.3)
equilibrium = game.solve()
print(f"value {equilibrium.value:.6f}, gap {equilibrium.gap:.1e}")
print(game.evaluate(equilibrium.defender))

model = RobustModel.of(game, equilibrium.defender, data.scaling)
model.save("wine-model.json")
print("kept:", ", ".join(model.kept))

path = eps_path(game)
print(path.dropouts().to_string(index=False))
path.plot().savefig("wine-path.png")
