"""Why `pm` leaves a projector correlated: a copy of a feature costs at most the loss's weight.

python benchmarks/pm_correlation.py

A linear map begins as the identity, on two noisy views of independent signals. Where a signal's
views disagree by more than that weight, the loss is lower with a copy of a steadier signal.
"""

import torch

from homelearn.losses import PredictabilityLoss
from homelearn.moments import moment_energy

ROWS, FEATURES, STEPS = 256, 64, 400


def energy_after_training(weight: float, noise: float) -> int:
    """Of order 2, as a multiple of that of independent features. Later signals are noisier."""
    spread, loss = noise * torch.linspace(0.05, 1, FEATURES), PredictabilityLoss(weight)
    matrix = torch.eye(FEATURES, requires_grad=True)
    optimiser = torch.optim.Adam([matrix], 0.02)
    for _ in range(STEPS):
        signals = torch.randn(ROWS, FEATURES)
        optimiser.zero_grad()
        loss(
            *((signals + spread * torch.randn_like(signals)) @ matrix for _ in range(2))
        ).backward()
        optimiser.step()
    rows = (torch.randn(2000, FEATURES) + spread * torch.randn(2000, FEATURES)) @ matrix.detach()
    return round(len(rows) * float(moment_energy(rows, 2)))


if __name__ == "__main__":
    torch.manual_seed(0)
    for weight in (0.5, 1, 4, 16):
        print(
            f"weight {weight}:",
            {noise: energy_after_training(weight, noise) for noise in (0.5, 2, 6)},
        )
