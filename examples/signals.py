"""HOME on 1-D signals in a plain loop: features without labels, then five labels a class.

The classes are waveforms. Pitch, phase, loudness and noise vary, and name no class.
"""

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from homelearn.losses import HOMELoss

LENGTH, WINDOW, STEPS, BATCH = 384, 96, 200, 128


def recordings(count: int) -> tuple[Tensor, Tensor]:
    """(count, 1, LENGTH) signals, and their classes."""
    periods = 14 + 14 * torch.rand(count, 1)
    phase = (torch.arange(LENGTH) / periods + torch.rand(count, 1)) % 1
    forms = [(2 * torch.pi * phase).sin(), (phase - 0.5).sign(), 2 * phase - 1, 1 - 2 * phase]
    labels = torch.arange(count) % len(forms)
    waves = torch.stack(forms)[labels, torch.arange(count)]
    waves = (waves + 0.2 * torch.randn_like(waves)) * (0.5 + torch.rand(count, 1))
    return waves[:, None], labels


def view(signals: Tensor) -> Tensor:
    """A random window, at another speed and loudness. Change only what your classes ignore."""
    count = len(signals)
    speed = 2 ** (torch.rand(count, 1) - 0.5)
    start = torch.rand(count, 1) * (LENGTH - speed * WINDOW)
    times = (start + speed * torch.arange(WINDOW)).long()
    return signals.gather(2, times[:, None]) * (0.5 + torch.rand(count, 1, 1))


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, 5, 2), nn.BatchNorm1d(outputs), nn.ReLU())


@torch.no_grad()
def few_label_accuracy(encoder: nn.Module, signals: Tensor, labels: Tensor) -> float:
    features = encoder.eval()(signals)
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    return 100 * classifier.fit(features[:20], labels[:20]).score(features[20:], labels[20:])


torch.manual_seed(0)
unlabelled, _ = recordings(2000)
labelled = recordings(1020)
layers = block(1, 16), block(16, 32), block(32, 32), nn.AdaptiveAvgPool1d(1), nn.Flatten()
encoder = nn.Sequential(*layers)
network = nn.Sequential(encoder, nn.Linear(32, 8))
before = few_label_accuracy(encoder, *labelled)

criterion = HOMELoss(weight=1.0, repeats=True)
optimiser = torch.optim.AdamW(network.parameters(), 1e-2)
network.train()
for _ in range(STEPS):
    batch = unlabelled[torch.randperm(len(unlabelled))[:BATCH]]
    loss = criterion(network(view(batch)), network(view(batch)))
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

after = few_label_accuracy(encoder, *labelled)
print(f"Accuracy from five labels a class: {before:.1f}% untrained, and {after:.1f}% trained")
