"""Making a run ready for its stages: starting it, or checking that it may continue."""

import textwrap

from homelearn.config.option import as_text
from homelearn.core.messages import log
from homelearn.data.cache import PixelCache
from homelearn.data.sources.source import Source
from homelearn.fitting.continuing import check_same_images, check_same_settings, check_weights
from homelearn.fitting.planning import start_run
from homelearn.fitting.sample import Sample
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.settings.choices import Choices
from homelearn.training.hardware import Hardware


def prepare_run(run: Run, source: Source, choices: Choices, hardware: Hardware) -> Manifest:
    run.drop_partial_files()
    if not run.has_progress:
        manifest = start_run(run, source, choices, hardware)
    else:
        manifest = run.manifest()
        check_same_settings(run, choices)
        check_weights(run, manifest)
        check_same_images(run, manifest, source)
        if manifest.finished:
            log.info(f"{run} is already finished.")
            return manifest
        # The coming checkpoints have today's format, and the folder must say so.
        run.write_manifest(manifest)
    Sample.draw(source, PixelCache(run.cache_folder), manifest).write(run)
    log.info(_announcement(manifest, source, hardware))
    return manifest


def _announcement(manifest: Manifest, source: Source, hardware: Hardware) -> str:
    training_images = len(source.indices("train"))
    left_out = len(source) - training_images
    heading = f"Training on {manifest.images} images from {manifest.data}"
    if 0 < manifest.settings.loop.max_images < training_images:
        heading += f", a seeded sample of {training_images}"
    if left_out:
        heading += f" ({left_out} outside the training split are left out)"
    heading += f": {manifest.steps} steps on {hardware.device}"
    if hardware.ranks.count > 1:
        heading += f" in {hardware.ranks.count} processes"

    settings = manifest.settings.to_dict()
    listed = "  ".join(f"{name}={as_text(value) or '-'}" for name, value in settings.items())
    wrapped = textwrap.fill(listed, 98, break_on_hyphens=False)
    return f"{heading}.\n{textwrap.indent(wrapped, '  ')}"
