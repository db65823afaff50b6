"""What a report shows of a run, in the shape of its `findings.json`.

An image is known by its index in the run's sample. The stored names are part of the format.
"""

from typing import Annotated, Any, Self, TypedDict

import msgspec
from msgspec import Meta, Struct, field

from homelearn.reports.baselines import PUBLISHED, UNTRAINED, Baseline
from homelearn.tasks.likeness import Likeness

Count = Annotated[int, Meta(ge=1)]
Interval = Annotated[list[float], Meta(min_length=2, max_length=2)]


class ByMeasure[T](Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Top-5 needs more than five classes, and five labels a class need that many."""

    knn_top1: T = field(name="kNN")
    knn_top5: T | None = field(name="kNN, top-5", default=None)
    linear_top1: T = field(name="Linear probe")
    linear_top5: T | None = field(name="Linear probe, top-5", default=None)
    five_labels_top1: T | None = field(name="5 labels a class", default=None)

    def by_title(self) -> dict[str, T]:
        """Those that were measured. Their stored names are also what people read."""
        values: dict[str, T] = msgspec.to_builtins(self)
        return values


class ByFeatures[T](Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The run began either from published weights or untrained."""

    trained: ByMeasure[T] = field(name="Trained")
    published: ByMeasure[T] | None = field(name="As published", default=None)
    untrained: ByMeasure[T] | None = field(name="Before training", default=None)
    raw_pixels: ByMeasure[T] = field(name="Raw pixels")

    def __post_init__(self) -> None:
        if (self.published is None) == (self.untrained is None):
            raise ValueError("Expected the scores of one initial encoder")
        for column in (self.initial, self.raw_pixels):
            if column.by_title().keys() != self.trained.by_title().keys():
                raise ValueError("Expected the same scores in every column")

    @property
    def initial(self) -> ByMeasure[T]:
        column = self.published or self.untrained
        assert column
        return column

    @property
    def initial_baseline(self) -> Baseline:
        return PUBLISHED if self.published else UNTRAINED


class ClassRecall(Struct, frozen=True, kw_only=True):
    recall: float | None
    count: int
    interval: Interval | None
    """None if the class could not be tested."""


class Confusion(Struct, frozen=True, kw_only=True):
    label: str
    predicted: str
    count: Count


class ClassScores(Struct, frozen=True, kw_only=True):
    balanced_top1: float
    balanced_interval: Interval
    majority_top1: float
    per_class: dict[str, ClassRecall]
    confusions: list[Confusion]
    """The commonest first."""
    untested: list[str]


class LabelledScores(Struct, frozen=True, kw_only=True):
    """Percent correct. Format 1 has no intervals, and nothing by class."""

    held_out: Count
    columns: ByFeatures[float]
    intervals: ByFeatures[Interval] | None
    by_class: ClassScores | None


class Retrieval(Struct, frozen=True, kw_only=True):
    """How often, in percent, a view that training never saw finds its own image in the sample."""

    accuracy: float
    views: Count


class Retrievals(Struct, frozen=True, kw_only=True, array_like=True):
    trained: Retrieval
    published: Retrieval


class ShownImage(Struct, frozen=True, kw_only=True):
    name: str
    label: str | None
    picture: str
    """A data URI."""


class Cluster(Struct, frozen=True, kw_only=True):
    size: int
    typical: list[int]


class MapPoint(Struct, frozen=True, kw_only=True, array_like=True):
    x: float
    y: float
    name: str
    label: str | None
    cluster: int


class AuditSampling(TypedDict):
    seed: int
    rows: int
    features_tested: int
    rows_in_moment_tests: int
    features_whitened: int
    shuffles: int


class AuditOrder(TypedDict):
    energy: float
    null_energy: float
    p_value: float


class AuditPredictability(TypedDict):
    linear: Annotated[list[float], Meta(min_length=1)]
    nonlinear: Annotated[list[float], Meta(min_length=1)]


class AuditFigures(TypedDict):
    """The keys of an `Audit` that the page reads. The others are stored too, and not read back."""

    rows: int
    features: int
    sampling: AuditSampling
    effective_rank: float
    orders: dict[str, AuditOrder]
    orders_whitened: dict[str, AuditOrder]
    predictability: AuditPredictability | None
    verdict: str


class BesideTeacher(Struct, frozen=True, kw_only=True):
    likeness: Likeness | None
    """On images that the student did not train on, if any could be held out."""
    scores: ByMeasure[float] | None
    """The teacher's, on the images that score the student."""


class Findings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    step: int
    sampled: int
    """How many images were looked at."""
    collapse: str | None
    """How the encoder has collapsed, if it has."""
    scores: LabelledScores | None
    retrieval: Retrievals | None
    """Of a run that adapts a pretrained backbone."""
    adapted: bool
    """Whether the encoder has taken a step, or has an adapter."""
    views: list[list[str]]
    """Data URIs: in each row an image, then views of it."""
    images: dict[int, ShownImage]
    neighbours: list[list[int]]
    """In each row an image, then its nearest."""
    duplicates: list[list[int]]
    clusters: list[Cluster]
    outliers: list[int]
    duplicate_count: int
    is_noise: bool
    map: list[MapPoint]
    audit: AuditFigures | None
    teacher: BesideTeacher | None = None

    def __post_init__(self) -> None:
        shown = shown_indices(self.neighbours, self.duplicates, self.clusters, self.outliers)
        missing = set(shown) - set(self.images)
        if missing:
            raise ValueError(f"Expected a picture of image {min(missing)}")

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = msgspec.to_builtins(self, str_keys=True)
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return msgspec.convert(stored, cls, str_keys=True)


def shown_indices(
    neighbours: list[list[int]],
    duplicates: list[list[int]],
    clusters: list[Cluster],
    outliers: list[int],
) -> list[int]:
    """The images that need a picture."""
    rows = [*neighbours, *duplicates, *(cluster.typical for cluster in clusters), outliers]
    return sorted({index for row in rows for index in row})
