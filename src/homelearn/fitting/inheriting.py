"""Starting from a finished run, with `--init`."""

from dataclasses import replace

from homelearn.core.messages import log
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


def inherited_start(parent: Run, choices: Choices, survey: Survey, hardware: Hardware) -> Start:
    """An adapter that learns alone goes on as it is. After a backbone has learned, it is new."""
    manifest = parent.manifest()
    options = _options(parent, choices, survey)

    def on_new_images(spec: EncoderSpec, size: int = options.image_size) -> EncoderSpec:
        preprocessing = replace(
            spec.preprocessing,
            size=size,
            # The weights have learned the parent's scale, however dim the new images are.
            ranges=survey.ranges | spec.preprocessing.ranges,
            normalise_each=options.normalise_each,
            alpha=survey.alpha,
            axes=choices.data.axes,
            tile=choices.data.tile,
        )
        return replace(spec, preprocessing=preprocessing, student_head=None)

    if manifest.encoder.student_head:
        log.warning(f"{parent} is a student. Only its backbone goes on, so the embeddings change.")
    network = parent.encoder().backbone
    spec = completed(on_new_images(manifest.encoder), network, options)
    settings = fit_settings(choices, survey, options, spec.backbone.fixed_size)
    start = Start(settings=settings, spec=spec, network=network)
    if manifest.published:
        published = on_new_images(manifest.published, manifest.published.preprocessing.size)
        start = replace(start, published=(published, parent.weights(initial=True)))
    if not options.pretrained or options.learns_nothing:
        return start
    start = with_adapter_options(start, choices, survey, hardware)
    if not _keeps_adapter(manifest, options):
        return start

    assert manifest.adapted
    assert start.settings.adapter
    kept = {name: getattr(manifest.settings.adapter, name) for name in _FIXED_BY_AN_ADAPTER}
    adapter_options = replace(start.settings.adapter, **kept)
    weights = parent.weights()
    return replace(
        start,
        settings=replace(start.settings, adapter=adapter_options),
        spec=spec,
        adapted=on_new_images(manifest.adapted),
        adapter_weights={name: weights[name] for name in weights if name.startswith(ADDED_PARTS)},
        choice=manifest.choice,
    )


def _keeps_adapter(parent: Manifest, options: EncoderOptions) -> bool:
    adapter = parent.adapted.adapter if parent.adapted else None
    has_mlp = adapter is not None and bool(adapter.layers)
    return options.adapter_learns_alone and has_mlp


def _options(parent: Run, choices: Choices, survey: Survey) -> EncoderOptions:
    manifest = parent.manifest()
    if not manifest.finished:
        raise HomelearnError(f"--init needs a finished run. Continue {parent} first.")
    inherited = replace(manifest.settings.encoder, distil_from="")
    if inherited.learns_nothing:
        inherited = replace(inherited, adapt="adapter")
    options = choices.over(inherited)

    stored = manifest.settings.to_dict()
    for name in _fixed_options(manifest, options):
        chosen = choices.get(name, stored[name])
        if chosen != stored[name]:
            raise HomelearnError(f"The --init run has {name} = {stored[name]!r}, not {chosen!r}.")
    check_same_bands(manifest, survey, "--init")
    return options


def check_same_bands(earlier: Manifest, survey: Survey, flag: str) -> None:
    channels = earlier.encoder.preprocessing.channels
    if channels != survey.channels and {channels, survey.channels} != {1, 3}:
        raise HomelearnError(f"The {flag} run takes {channels} bands, not {survey.channels}.")


def _fixed_options(parent: Manifest, options: EncoderOptions) -> list[str]:
    """Those that the parent's weights have settled."""
    keeps_adapter = _keeps_adapter(parent, options)
    fixed = ["encoder", "pretrained", "whiten"]
    if keeps_adapter:
        fixed += _FIXED_BY_AN_ADAPTER
    if keeps_adapter or parent.encoder.backbone.fixed_size:
        fixed.append("image_size")
    if not parent.settings.encoder.pretrained:
        fixed.append("adapt")
    return fixed
