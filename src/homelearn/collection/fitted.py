"""A classifier that is fitted to a collection's labels, and what it makes of the other images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch

from homelearn.collection.labels import Labels
from homelearn.collection.predictions import Predictions, predictions_of
from homelearn.collection.probing import corrector_for
from homelearn.collection.sampled import examples_of
from homelearn.embeddings.classifying import ImageClassifier, PredictedRows, classify
from homelearn.runs.model_folder import save_model
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.estimate import (
    Estimate,
    Figures,
    Survey,
    of_labels_alone,
    random_labels_needed,
)
from homelearn.tasks.few_labels import Examples, fit_classifier
from homelearn.tasks.folds import HeldOut
from homelearn.tasks.propagation import MOST_NODES, Pool
from homelearn.tasks.sampling import RandomSample
from homelearn.tasks.unit_rows import sample_of


@dataclass(frozen=True)
class Fitted:
    labels: Labels
    examples: Examples
    classifier: Classifier
    sample: RandomSample
    rare: list[str]
    held_out: tuple[HeldOut, HeldOut]

    @classmethod
    def to(cls, labels: Labels) -> Self:
        examples = examples_of(labels)
        return cls(labels, examples, *fit_classifier(examples, _pool(labels)))

    @cached_property
    def predicted(self) -> PredictedRows:
        """Of the unlabelled images, the least certain first."""
        return self.of_all.at(self.labels.unlabelled).least_certain_first()

    @cached_property
    def survey(self) -> Survey | None:
        if random_labels_needed(self.examples) or len(self.classifier.classes) < 2:
            return None
        unlearned = self.labels.unlearned
        is_kept = np.isin(unlearned, self.labels.unlabelled)
        return Survey(self.sample, self.of_all.probabilities[unlearned], is_kept)

    @cached_property
    def estimate(self) -> Estimate:
        classes = self.classifier.classes
        has_no_source = self.labels.has_no_source
        if self.survey:
            figures = self.survey.figures(classes)
        elif has_no_source.mean() > 0.5:
            figures = of_labels_alone(self.examples.among(has_no_source))
        else:
            figures = Figures.none()
        return Estimate(
            **figures,
            classes=classes,
            labelled=len(self.examples.rows),
            unlabelled=len(self.labels.unlabelled),
            without_source=int(has_no_source.sum()),
            rare=self.rare,
            random_labels=int(self.examples.is_random.sum()),
            random_labels_needed=random_labels_needed(self.examples),
            accepted=self.labels.set_aside,
        )

    def predictions(self, by: str | None = None) -> Predictions:
        rows = self.predicted.renumbered(self.labels.collection.in_source)
        classes = self.classifier.classes
        return predictions_of(rows, classes, self.labels.source, by, self.estimate, self.survey)

    def save(self, folder: Path) -> None:
        collection = self.labels.collection
        encoder = collection.reader.encoder.built() if collection.reader else None
        corrector = None
        if encoder:
            corrector = corrector_for(collection, encoder, self.examples, self.classifier)
        save_model(folder, ImageClassifier(encoder, self.classifier, corrector))

    @cached_property
    def of_all(self) -> PredictedRows:
        rows = self.labels.collection.rows
        indices = np.arange(len(rows))
        # Whole blocks need no copying.
        batches = ((indices[block], rows.raw(block)) for block in rows.blocks())
        return classify(self.classifier, batches)


def _pool(labels: Labels) -> Pool:
    """The labelled images first. Where both kinds are many, each gets half of the nodes."""
    others = labels.unlearned
    most_labelled = max(MOST_NODES // 2, MOST_NODES - len(others))
    labelled_rows = labels.rows[sample_of(len(labels.rows), most_labelled)]
    drawn = others[sample_of(len(others), MOST_NODES - len(labelled_rows))]
    return Pool(torch.cat([labelled_rows, labels.collection.rows.raw(drawn)]), len(labelled_rows))
