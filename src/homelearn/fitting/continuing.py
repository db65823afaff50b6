"""Making sure that a run goes on with the settings and the images that it began with."""

from homelearn.data.cache import cached_pixels
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.settings.choices import Choices, checked
from homelearn.settings.sections import OPTIONS


def check_same_settings(run: Run, choices: Choices) -> None:
    manifest = run.manifest()
    stored = manifest.settings.to_dict()
    given = choices.given
    given_before = checked(manifest.given)
    differences = []
    for name in sorted({*given, *given_before}):
        option = OPTIONS[name]
        value = stored.get(name)
        if name in given:
            is_auto_precision = name == "precision" and given[name] == "auto"
            is_same = is_auto_precision or given[name] in (value, given_before.get(name, value))
            if name == "distil_from" and not is_same:
                is_same = Run(given[name]).stored_encoder("cpu").digest == manifest.teacher_digest
            now = repr(given[name])
        else:
            is_same = not option.help.fitted_to and given_before[name] == option.default
            now = "left out"
        if not is_same:
            differences.append(f"{name} ({option.flag}) was {value!r}, and is now {now}")
    if differences:
        raise HomelearnError(
            f"{run.path} holds a run with other settings: {'; '.join(differences)}. "
            "Repeat its settings to continue it, or choose another --out."
        )


def check_weights(run: Run, manifest: Manifest) -> None:
    """Without its checkpoint, a run would begin again, and overwrite what it has learned."""
    step = run.saved_step()
    # Reading them names the file if it is damaged.
    run.weights(initial=True)
    if manifest.finished:
        return
    checkpoint_step = run.checkpoint()["step"] if run.checkpoint_file.exists() else 0
    if checkpoint_step < step:
        raise HomelearnError(
            f"{run.checkpoint_file} is missing, or older than the encoder of step {step}. "
            "Restore it to continue, or choose another --out. The encoder works as it is."
        )


def check_same_images(run: Run, manifest: Manifest, source: Source) -> None:
    """Compares pixels, so data that was only moved or copied still counts as the same."""
    source = source.sampled(manifest.settings.loop.max_images)
    count = len(source.indices("train"))
    is_untouched = manifest.stamp is not None and source.stamp() == manifest.stamp
    if manifest.finished and is_untouched and count == manifest.images + len(manifest.skipped):
        return
    if count < manifest.images:
        change = f"there are {count} now"
    else:
        try:
            cache = cached_pixels(
                run.cache_folder, source, manifest.encoder.preprocessing, manifest.layout
            )
        finally:
            if manifest.finished:
                run.drop_cache()
        if cache.digest == manifest.digest:
            return
        if len(cache) == manifest.images:
            change = "some have changed"
        else:
            change = f"there are {len(cache)} now"
    raise HomelearnError(
        f"{run.path} holds a run on other data: it began with {manifest.images} images from "
        f"{manifest.data}, and {change}. Restore them to continue it, or choose another --out."
    )
