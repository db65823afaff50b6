"""What a trained encoder's scores are set beside."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Baseline:
    title: str
    """Of its column in a table."""
    name: str
    """In a sentence, after "than"."""


PUBLISHED = Baseline("As published", "the backbone as published")
UNTRAINED = Baseline("Before training", "before training")
RAW_PIXELS = Baseline("Raw pixels", "raw pixels")
