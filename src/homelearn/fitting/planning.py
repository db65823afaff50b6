"""From the user's choices and a look at the data, to everything that a new run fixes."""

import math
import shutil

import numpy as np

from homelearn.core.files import write_whole
from homelearn.core.messages import log
from homelearn.core.seeds import generator, seeded_torch
from homelearn.core.text import printable
from homelearn.data.cache import Layout, PixelCache, cached_pixels
from homelearn.data.inspection import summary
from homelearn.data.sources.source import Source
from homelearn.data.survey import Survey, survey
from homelearn.errors import HomelearnError
from homelearn.fitting.inheriting import inherited_start
from homelearn.fitting.memory import largest_batch
from homelearn.fitting.starts import Start, new_start
from homelearn.fitting.student_start import student_start, teacher_of
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.models.whitening import fit_first_layer
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.settings.choices import Choices, config_text
from homelearn.settings.defaults import fit_schedule
from homelearn.settings.pretrained import fit_adapter_training
from homelearn.settings.sections import Settings
from homelearn.training.hardware import Hardware

# Crops are enlarged from the stored image, which is kept this much larger than the encoder's input.
STORED_MARGIN = 1.25
WHITENING_IMAGES = 1024
FOR_OTHER_DATA = (
    "`train` takes images. For a table of numbers or mixed signals, see IndependentComponents in "
    "homelearn.estimators. To learn features of signals, use homelearn.losses.HOMELoss in your own "
    "loop, as examples/signals.py does."
)


def start_run(run: Run, source: Source, choices: Choices, hardware: Hardware) -> Manifest:
    """Settle the run, decode its images, and write its folder up to step 0."""
    stamp = source.stamp()
    indices = source.indices("train")
    surveyed = survey(source, indices, choices.data.axes)
    if surveyed.may_be_signals:
        shape = f"{surveyed.short_side} × {surveyed.side}"
        log.warning(f"These are only {shape}, and will be stretched to squares. {FOR_OTHER_DATA}")
    init = choices.given.get("init")
    parent = Run(init, run.network) if init else None
    teacher = teacher_of(choices)
    if parent:
        start = inherited_start(parent, choices, surveyed, hardware)
    elif teacher:
        start = student_start(run, teacher, choices, surveyed, hardware)
    else:
        start = new_start(run.network, choices, surveyed, hardware)
    spec = start.spec
    with seeded_torch(start.settings.loop.seed, "student head"):
        encoder = Encoder(spec, start.network)
    published, published_weights = start.published or (None, None)

    # Unfit options are refused now, before the long wait for decoding.
    planned = _settings_for(max(2, len(indices)), choices, start, hardware, batch_limit=0)
    batch_limit = largest_batch(planned, encoder, hardware, may_shrink="batch_size" not in choices)

    log.info(summary(source))
    layout = _layout(surveyed, spec, published)
    sample = source.sampled(planned.loop.max_images)
    shutil.rmtree(run.views_folder, ignore_errors=True)
    cache = cached_pixels(run.cache_folder, sample, spec.preprocessing, layout)
    if len(cache) < 2:
        raise HomelearnError(f"Training needs 2 images or more, and {source.description} has 1.")
    if spec.whitened and not parent:
        _whiten(encoder, cache, planned.loop.seed)
    manifest = Manifest(
        settings=_settings_for(len(cache), choices, start, hardware, batch_limit),
        given=choices.given,
        encoder=spec,
        adapted=start.adapted,
        published=published,
        teacher_digest=start.teacher_digest,
        choice=start.choice,
        layout=layout,
        data=printable(source.description),
        digest=cache.digest,
        stamp=stamp,
        images=len(cache),
        skipped={printable(source.names[index]): reason for index, reason in cache.skipped},
    )
    run.write_manifest(manifest)
    _record_images(run, parent or teacher, cache)
    write_whole(run.config_file, config_text(manifest.given, manifest.settings))
    run.write_weights(published_weights or encoder.weights(), step=0, initial=True)
    run.write_weights({**encoder.weights(), **start.adapter_weights}, step=0)
    return manifest


def _layout(surveyed: Survey, spec: EncoderSpec, published: EncoderSpec | None) -> Layout:
    size = math.ceil(STORED_MARGIN * spec.preprocessing.size)
    if published:
        # The report's baseline takes its images from the cache too, and must not get blurred ones.
        size = max(size, published.preprocessing.size)
    return Layout(min(max(surveyed.side, 2), size), as_bytes=surveyed.is_8_bit)


def _record_images(run: Run, parent: Run | None, cache: PixelCache) -> None:
    """Where the parent has no record of its images, this run's would be incomplete."""
    inherited = parent.seen() if parent else np.empty(0, np.int64)
    if inherited is None:
        run.seen_file.unlink(missing_ok=True)
    else:
        run.write_seen(np.union1d(inherited, cache.digests()))


def _settings_for(
    images: int, choices: Choices, start: Start, hardware: Hardware, batch_limit: int
) -> Settings:
    """`batch_limit` is the largest batch that fits in memory, or 0 while that is unknown."""
    settings = fit_schedule(
        choices, start.settings, images, start.spec.flops, hardware, batch_limit
    )
    if settings.encoder.adapter_learns_alone:
        return fit_adapter_training(choices, settings, images)
    return settings


def _whiten(encoder: Encoder, cache: PixelCache, seed: int) -> None:
    rows = generator(seed, "whitening").permutation(len(cache))[:WHITENING_IMAGES].tolist()
    size = encoder.preprocessing.size
    batches = (cache.resized(rows[start : start + 16], size) for start in range(0, len(rows), 16))
    with seeded_torch(seed, "whitening mixtures"):
        fit_first_layer(encoder.backbone, map(encoder.preprocessing.normalise, batches))
