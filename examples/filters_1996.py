"""Schmidhuber, Eldracher and Foltin (1996): filters emerge from patches of photographs."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from homelearn.estimators import PredictabilityMinimization

y, x = np.mgrid[-5:6, -5:6]
circle = x**2 + y**2 <= 25  # 81 pixels

# A slight blur removes the JPEG artefacts, which units would take for free independent bits.
photographs = [gaussian_filter(image.mean(2), 1.5) for image in load_sample_images().images]
squares = [
    extract_patches_2d(p, circle.shape, max_patches=15_000, random_state=0) for p in photographs
]
patches = np.concatenate(squares)[:, circle]

# Slow predictors leave the units time to become binary before they are driven apart.
code = PredictabilityMinimization(
    32,
    max_iter=3000,
    learning_rate=0.02,
    predictor_learning_rate=0.05,
    predictor_steps=1,
    init_scale=0.02,
    random_state=0,
).fit(patches)

figure, panels = plt.subplots(4, 8, figsize=(8, 4), layout="constrained")
for panel, weights in zip(panels.flat, code.coefs_[0].T, strict=True):
    picture = np.full(circle.shape, np.nan)
    picture[circle] = weights / np.abs(weights).max()
    panel.imshow(picture, cmap="gray", vmin=-1, vmax=1)
    panel.axis("off")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "filters.png", dpi=90)
