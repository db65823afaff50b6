"""A classifier that is fitted to a collection's labels, and what it makes of the other images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch

from homelearn.collection.images import Collection
from homelearn.collection.labels import Labels
from homelearn.collection.predictions import Predictions, predictions_of
from homelearn.embeddings.classifying import ImageClassifier, PredictedRows, classify
from homelearn.runs.model_folder import save_model
from homelearn.tasks.classifier import Classifier, fit_classifier
from homelearn.tasks.estimate import Estimate
from homelearn.tasks.propagation import MOST_NODES, Pool
from homelearn.tasks.unit_rows import sample_of


@dataclass(frozen=True)
class Fitted:
    labels: Labels
    classifier: Classifier
    estimate: Estimate

    @classmethod
    def to(cls, labels: Labels) -> Self:
        return cls(labels, *fit_classifier(labels.examples(), _pool(labels)))

    @cached_property
    def predicted(self) -> PredictedRows:
        """Of the unlabelled images."""
        return classify_all(self.classifier, self.labels.collection).at(self.labels.unlabelled)

    def predictions(self) -> Predictions:
        return predictions_of(
            self.predicted,
            self.classifier.classes,
            self.labels.collection.embedded.paths,
            self.estimate,
            self.labels.unmatched_rows,
        )

    def save(self, folder: Path) -> None:
        reader = self.labels.collection.reader
        encoder = reader.encoder.built() if reader else None
        save_model(folder, ImageClassifier(encoder, self.classifier))


def classify_all(classifier: Classifier, collection: Collection) -> PredictedRows:
    rows = collection.rows
    indices = np.arange(len(collection))
    # Whole blocks need no copying.
    return classify(classifier, ((indices[block], rows.raw(block)) for block in rows.blocks()))


def _pool(labels: Labels) -> Pool:
    """The labelled images first. Where both kinds are many, each gets half of the nodes."""
    unlabelled = labels.unlabelled
    most_labelled = max(MOST_NODES // 2, MOST_NODES - len(unlabelled))
    labelled_rows = labels.rows[sample_of(len(labels.rows), most_labelled)]
    drawn = unlabelled[sample_of(len(unlabelled), MOST_NODES - len(labelled_rows))]
    return Pool(torch.cat([labelled_rows, labels.collection.rows.raw(drawn)]))
