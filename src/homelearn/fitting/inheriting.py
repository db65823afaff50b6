"""Starting from a finished run, with `--init`."""

from dataclasses import replace

from homelearn.data.survey import Survey
from homelearn.errors import HomelearnError
from homelearn.fitting.starts import Start, completed, with_adapter_options
from homelearn.models.encoder import ADDED_PARTS, EncoderSpec
from homelearn.models.options import EncoderOptions
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.settings.choices import Choices
from homelearn.settings.defaults import fit_settings
from homelearn.training.hardware import Hardware

_FIXED_BY_AN_ADAPTER = ("blocks", "components", "ridge", "adapter_layers", "pixel_encoder")


def inherited_start(parent: Run, choices: Choices, seen: Survey, hardware: Hardware) -> Start:
    """An adapter that learns alone goes on as it is. After a backbone has learned, it is new."""
    manifest = parent.manifest()
    options = _options(parent, choices, seen)

    def on_new_images(spec: EncoderSpec, size: int = options.image_size) -> EncoderSpec:
        scaling = replace(
            spec.preprocessing,
            size=size,
            # The weights have learned the parent's scale, however dim the new images are.
            ranges=seen.ranges | spec.preprocessing.ranges,
            normalise_each=options.normalise_each,
            alpha=seen.alpha,
            axes=choices.data.axes,
            tile=choices.data.tile,
        )
        return replace(spec, preprocessing=scaling)

    network = parent.encoder().backbone
    spec = completed(on_new_images(manifest.encoder), network, options)
    settings = fit_settings(choices, seen, options, spec.backbone.fixed_size)
    start = Start(settings=settings, spec=spec, network=network)
    if published := manifest.published:
        baseline = on_new_images(published, published.preprocessing.size)
        start = replace(start, published=(baseline, parent.weights(initial=True)))
    if not options.pretrained or options.learns_nothing:
        return start
    start = with_adapter_options(start, choices, seen, hardware)
    if not (manifest.adapted and _keeps_adapter(manifest, options)):
        return start
    kept = {name: getattr(manifest.settings.adapter, name) for name in _FIXED_BY_AN_ADAPTER}
    assert start.settings.adapter
    return replace(
        start,
        settings=replace(start.settings, adapter=replace(start.settings.adapter, **kept)),
        spec=spec,
        adapted=on_new_images(manifest.adapted),
        adapter_weights={k: v for k, v in parent.weights().items() if k.startswith(ADDED_PARTS)},
        choice=manifest.choice,
    )


def _keeps_adapter(parent: Manifest, options: EncoderOptions) -> bool:
    adapter = parent.adapted.adapter if parent.adapted else None
    return options.adapter_learns_alone and bool(adapter and adapter.layers)


def _options(parent: Run, choices: Choices, seen: Survey) -> EncoderOptions:
    manifest = parent.manifest()
    if not manifest.finished:
        raise HomelearnError(f"--init needs a finished run. Continue {parent} first.")
    theirs = manifest.settings.encoder
    options = choices.over(replace(theirs, adapt="adapter") if theirs.learns_nothing else theirs)
    keeps_adapter = _keeps_adapter(manifest, options)
    fixed = ["encoder", "pretrained", "whiten", *_FIXED_BY_AN_ADAPTER * keeps_adapter]
    fixed += ["image_size"] * (manifest.encoder.backbone.fixed_size or keeps_adapter)
    fixed += ["adapt"] * (not theirs.pretrained)
    stored = manifest.settings.to_dict()
    for name in fixed:
        if (now := choices.get(name, stored[name])) != stored[name]:
            raise HomelearnError(f"The --init run has {name} = {stored[name]!r}, not {now!r}.")
    channels = manifest.encoder.preprocessing.channels
    if channels != seen.channels and {channels, seen.channels} != {1, 3}:
        raise HomelearnError(f"The --init run takes {channels} bands, not {seen.channels}.")
    return options
