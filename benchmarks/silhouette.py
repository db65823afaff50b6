"""Our silhouette beside scikit-learn's, for every count that `cluster` tries.

python benchmarks/silhouette.py
"""

import statistics

import torch
from sklearn.metrics import silhouette_score
from timing import interleaved, ratio

from homelearn.tasks.clusters import COUNTS, k_means, silhouette

ROWS, FEATURES = 3000, 64

if __name__ == "__main__":
    torch.manual_seed(0)
    rows = torch.randn(ROWS, FEATURES)
    distances = torch.cdist(rows, rows).fill_diagonal_(0)
    clusterings = [k_means(rows, count)[1] for count in COUNTS]
    contestants = {
        "ours": lambda: [silhouette(distances, clusters) for clusters in clusterings],
        "theirs": lambda: [
            silhouette_score(distances.numpy(), clusters.numpy(), metric="precomputed")
            for clusters in clusterings
        ],
    }
    seconds = interleaved(contestants, 5, torch.device("cpu"))
    print(f"Ours takes {statistics.median(seconds['ours']):.2f} seconds.")
    print(f"scikit-learn's takes {ratio(seconds['theirs'], seconds['ours']):.1f} times as long.")
