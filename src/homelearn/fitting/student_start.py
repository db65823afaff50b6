"""Starting a run that distils a finished one, with `--distil-from`."""

import math
from dataclasses import replace

import torch

from homelearn.core.messages import log
from homelearn.data.survey import Survey
from homelearn.errors import HomelearnError
from homelearn.fitting.inheriting import check_same_bands
from homelearn.fitting.starts import Start, built
from homelearn.models.backbones import ModuleBackbone, SmallBackbone
from homelearn.models.encoder import Encoder
from homelearn.models.hub import HubUnreachable, default_weights
from homelearn.models.options import DEFAULT_STUDENT
from homelearn.models.student_head import StudentHeadSpec
from homelearn.models.timm_networks import block_count
from homelearn.runs.folder import Run
from homelearn.settings.choices import Choices
from homelearn.settings.defaults import fit_encoder
from homelearn.settings.student import fit_student, student_options
from homelearn.training.hardware import Hardware

# The whitening holds the square of this many weights.
MOST_POOLED = 800
_WITHOUT_WEIGHTS = (SmallBackbone.name, ModuleBackbone.name)


def teacher_of(choices: Choices) -> Run | None:
    path = choices.given.get("distil_from")
    return Run(path) if path else None


def student_start(
    run: Run, teacher: Run, choices: Choices, survey: Survey, hardware: Hardware
) -> Start:
    manifest = teacher.manifest()
    if not manifest.finished:
        raise HomelearnError(f"--distil-from needs a finished run. Continue {teacher} first.")
    if isinstance(manifest.encoder.backbone, ModuleBackbone):
        raise HomelearnError(f"{teacher} has your own module, and so cannot be a teacher.")
    check_same_bands(manifest, survey, "--distil-from")
    # The teacher has learned its own scale, however dim these images are.
    survey = replace(survey, ranges=survey.ranges | manifest.encoder.preprocessing.ranges)

    choice = f"It is a student of {teacher}."
    has_weights = choices.get("encoder", DEFAULT_STUDENT) not in _WITHOUT_WEIGHTS
    is_pretrained = bool(choices.get("pretrained", has_weights))
    if "pretrained" not in choices and "encoder" not in choices:
        try:
            default_weights(DEFAULT_STUDENT)
        except HubUnreachable as error:
            choice += f" {error} It learns from scratch instead."
            log.warning(choice)
            is_pretrained = False
    device = hardware.device.type
    if is_pretrained:
        options = student_options(choices, manifest.settings.encoder)
    else:
        options = fit_encoder(choices, survey, "cpu", pretrained=False)
    start = built(run.network, choices, survey, options)

    taught = teacher.stored_encoder("cpu")
    head = _head(start, taught.spec.width)
    flops = start.spec.flops + 2 * head.inputs * head.width
    return replace(
        start,
        settings=fit_student(choices, start.settings, manifest.settings.augment, device),
        spec=replace(start.spec, student_head=head, width=head.width, flops=flops),
        teacher_digest=taught.digest,
        choice=choice,
    )


@torch.no_grad()
def _head(start: Start, width: int) -> StudentHeadSpec:
    spec = start.spec
    depth = 0 if isinstance(spec.backbone, ModuleBackbone) else block_count(start.network)
    blocks = tuple(sorted({math.ceil(depth * fifth / 5) for fifth in (2, 3, 4)} - {0, depth}))
    size = spec.preprocessing.size
    images = torch.zeros(2, spec.preprocessing.channels, size, size)
    encoder = Encoder(spec, start.network).cpu().eval()
    features, pooled = encoder.student_inputs(images, blocks)
    while len(blocks) > 1 and pooled.shape[1] > MOST_POOLED:
        blocks = blocks[:-1]
        features, pooled = encoder.student_inputs(images, blocks)
    return StudentHeadSpec(
        inputs=features.shape[1], width=width, blocks=blocks, pooled=pooled.shape[1]
    )
