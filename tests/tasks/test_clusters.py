import numpy as np
import pytest
import torch
from images import blobs
from sklearn.metrics import silhouette_score
from test_classifier import fitted

from homelearn.tasks import clusters
from homelearn.tasks.clusters import cluster_members, find_clusters, silhouette
from homelearn.tasks.selection import choose
from homelearn.tasks.unit_rows import UnitRows

LABELS = np.repeat(range(5), [60, 50, 40, 30, 4])


def chosen(rows, count, known=0, classifier=None, without_copies=lambda indices: indices):
    labelled = torch.from_numpy(rows[:known])
    candidates = np.arange(known, len(rows))
    return choose(UnitRows(rows), candidates, count, labelled, classifier, without_copies)


def test_the_silhouette_is_scikit_learns_with_a_lone_row_and_an_empty_cluster():
    rows, clusters = torch.from_numpy(blobs(LABELS, spread=2)), torch.tensor([6, *LABELS[1:]])
    distances = torch.cdist(rows, rows).fill_diagonal_(0)
    assert silhouette(distances, clusters) == pytest.approx(
        silhouette_score(rows, clusters), abs=1e-5
    )


def test_planted_clusters_are_found_the_largest_first_and_their_odd_members_last():
    rows = blobs(LABELS[:180], spread=0.3)
    rows[0] = blobs([0], spread=1, seed=1)[0]
    clusters, typicality = find_clusters(UnitRows(rows), None)
    assert clusters.tolist() == LABELS[:180].tolist()
    members = cluster_members(clusters, typicality)
    assert ([len(group) for group in members], members[0][-1]) == ([60, 50, 40, 30], 0)


def test_the_middle_of_each_planted_class_is_chosen_the_largest_first():
    rows, middles = blobs(LABELS, spread=0.3), [7, 70, 120, 160, 181]
    rows[middles] = blobs(range(5), spread=0)
    assert chosen(rows, 5).tolist() == middles


def test_a_class_with_a_label_is_passed_over_and_so_are_copies():
    rows = blobs(LABELS, spread=0.3)
    assert set(LABELS[chosen(rows, 4, known=1)]) == {1, 2, 3, 4}
    even = chosen(rows, 10, without_copies=lambda indices: indices[indices % 2 == 0])
    assert (len(set(even)), (even % 2).any()) == (10, False)


def test_with_a_classifier_more_is_chosen_near_its_boundary():
    distances = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        share = np.append([0, 1] * 4, rng.random(600))[:, None]
        ends = blobs([0, 1], spread=0)
        rows = (1 - share) * ends[0] + share * ends[1] + rng.normal(0, 0.05, (608, 32))
        classifier, _ = fitted(rows := rows.astype("f"), np.arange(8) % 2, 8)
        picks = (chosen(rows, 8, 8, each) for each in (classifier, None))
        distances.append([np.abs(share[each] - 0.5).mean() for each in picks])
    near, anywhere = np.mean(distances, 0)
    assert near < 0.8 * anywhere


def test_one_lucky_count_does_not_beat_a_run_of_good_ones(monkeypatch):
    def silhouette(distances, found):
        count = len(found.unique())
        return {5: 0.96, 6: 0.98, 7: 0.97, 20: 1}.get(count, 0.85) * count**clusters.PARSIMONY

    monkeypatch.setattr(clusters, "silhouette", silhouette)
    assert find_clusters(UnitRows(blobs(LABELS)), None)[0].max() == 5
