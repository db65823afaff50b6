"""Why independence matters: naive Bayes counts redundant evidence again and again.

Four independent coins, whose noisy vote is the class, are seen through 44 noisy
sensors. Most of the sensors repeat the least telling coin, and each also leaks a second coin.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA, FastICA
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from homelearn.estimators import FactorialCode, PredictabilityMinimization

rng = np.random.default_rng(0)
coins = rng.integers(2, size=(3000, 4))
labels = (coins - 0.5) @ [1, 2, 2, 2] + rng.normal(0, 1, 3000) > 0
wiring = np.eye(4)[np.repeat(range(4), [32, 4, 4, 4])] + 0.3 * np.eye(4)[rng.integers(4, size=44)]
sensors = coins @ wiring.T + rng.normal(0, 0.15, (3000, 44))

codes = {
    "Raw inputs": "passthrough",
    "PCA": PCA(4),
    "FastICA": FastICA(4, random_state=0),
    "PredictabilityMinimization": PredictabilityMinimization(4, random_state=0),
    "FactorialCode": FactorialCode(4, random_state=0),
}
accuracies = {
    name: 100 * cross_val_score(make_pipeline(code, GaussianNB()), sensors, labels, cv=3).mean()
    for name, code in codes.items()
}
accuracies["The hidden coins"] = 100 * cross_val_score(GaussianNB(), coins, labels, cv=3).mean()
print(*(f"{name}: {accuracy:.1f}%" for name, accuracy in accuracies.items()), sep="\n")

figure, panel = plt.subplots(figsize=(7, 2.6), layout="constrained")
panel.bar_label(panel.barh(list(accuracies), list(accuracies.values())), fmt="%.1f", padding=3)
panel.set(xlim=(50, 90), xlabel="Accuracy of naive Bayes, % (chance is 50)")
panel.invert_yaxis()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "naive_bayes.png", dpi=100)
