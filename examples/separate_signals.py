"""Four mixed signals, separated by order 2, the paper's moments, those with repeats, and FastICA.

python examples/separate_signals.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import PCA, FastICA

from homelearn.estimators import IndependentComponents
from homelearn.moments import moment_energy

SAMPLES, SHOWN = 600, 150


def by_distinct_moments(white: np.ndarray) -> np.ndarray:
    """The rotation with the least of the paper's energies of orders 3 and 4."""
    z = torch.from_numpy(white).float()
    angles = torch.zeros(4, 4, requires_grad=True)
    optimiser = torch.optim.LBFGS([angles], max_iter=20, line_search_fn="strong_wolfe")

    def rotated() -> torch.Tensor:
        return z @ (angles - angles.T).matrix_exp()

    def energy() -> torch.Tensor:
        optimiser.zero_grad()
        total = moment_energy(rotated(), 3) + moment_energy(rotated(), 4)
        total.backward()
        return total

    optimiser.step(energy)
    return rotated().detach().numpy()


def matched(found: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, float]:
    """In the sources' order and with their signs, and the mean correlation with them."""
    correlations = np.corrcoef(sources.T, found.T)[:4, 4:]
    rows, columns = linear_sum_assignment(-np.abs(correlations))
    own = correlations[rows, columns]
    return found[:, columns] * np.sign(own), np.abs(own).mean()


rng = np.random.default_rng(0)
time = np.arange(SAMPLES)
# Pulses that are on for about a fifth of the time are skewed, and have a Gaussian's kurtosis.
waves = [np.sin(time / 5), time % 43 / 43, time % 29 < 6, time % 19 < 4]
sources = np.column_stack([(wave - wave.mean()) / wave.std() for wave in waves])
sources += rng.normal(0, 0.15, sources.shape)
mixed = sources @ rng.normal(size=(4, 4))

white = PCA(whiten=True).fit_transform(mixed)
separations = {
    "Order 2": white,
    "The paper's form": by_distinct_moments(white),
    "With repeats": IndependentComponents(random_state=0, refine=False).fit_transform(mixed),
    "FastICA": FastICA(random_state=0).fit_transform(mixed),
}
columns = {"Sources": sources, "Mixed": mixed / mixed.std(0)}
correlations = {}
for name, found in separations.items():
    signals, correlations[name] = matched(found, sources)
    columns[f"{name}: {correlations[name]:.3f}"] = signals
    print(f"{name}: a mean correlation of {correlations[name]:.3f} with the sources")

figure, panels = plt.subplots(1, len(columns), figsize=(13, 3), sharey=True, layout="constrained")
for panel, (title, signals) in zip(panels, columns.items(), strict=True):
    panel.plot(signals[:SHOWN] - 5 * np.arange(4), linewidth=1)
    panel.set_title(title)
    panel.axis("off")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "separation.png", dpi=90)
