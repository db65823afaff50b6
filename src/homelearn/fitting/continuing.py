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
    given = choices.given
    before = checked(manifest.given)
    differences = []
    for name in sorted({*given, *before}):
        option = OPTIONS[name]
        stored = manifest.settings.to_dict().get(name)
        if name in given:
            same = given[name] in (stored, before.get(name, stored))
            same = same or (name == "precision" and given[name] == "auto")
        else:
            same = not option.help.fitted_to and before[name] == option.default
        if not same:
            now = repr(given[name]) if name in given else "left out"
            differences.append(f"{name} ({option.flag}) was {stored!r}, and is now {now}")
    if differences:
        raise HomelearnError(
            f"{run.path} holds a run with other settings: {'; '.join(differences)}. "
            "Repeat its settings to continue it, or choose another --out."
        )


def check_weights(run: Run, manifest: Manifest) -> None:
    """Without its checkpoint, a run would begin again, and overwrite what it has learned."""
    step = run.saved_step()
    _ = run.weights(initial=True)
    if manifest.finished:
        return
    if (run.checkpoint()["step"] if run.checkpoint_file.exists() else 0) < step:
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
        change = (
            "some have changed" if len(cache) == manifest.images else f"there are {len(cache)} now"
        )
    raise HomelearnError(
        f"{run.path} holds a run on other data: it began with {manifest.images} images from "
        f"{manifest.data}, and {change}. Restore them to continue it, or choose another --out."
    )
