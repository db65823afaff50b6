"""Defaults that fit the data and the hardware. None depends on the clock."""

from dataclasses import replace

from homelearn.augment.options import PRESETS, AugmentOptions
from homelearn.data.survey import Survey
from homelearn.errors import HomelearnError
from homelearn.methods.loss_only import weights_in_use
from homelearn.methods.options import HOMEOptions, MethodOptions, RedundancyOptions, method_defaults
from homelearn.models.backbones import SmallBackbone, choose_backbone
from homelearn.models.options import EncoderOptions
from homelearn.settings.choices import Choices
from homelearn.settings.sections import Settings
from homelearn.training.hardware import Hardware
from homelearn.training.options import OPTIMISERS, LoopOptions, OptimiserOptions

# The budget of a default run: an encoder's forward FLOPs, summed over the images of all steps.
# On a CPU with bfloat16 it takes 2 cores about 10 minutes.
BUDGET = {"cpu": 2.8e13, "mps": 4e14, "cuda": 1e16}
FLOAT32_CPU_SHARE = 0.6
# What else a step costs, measured in the same unit: the optimiser, and work on each pixel.
FLOPS_A_STEP = 5e8
FLOPS_AN_IMAGE_PIXEL = 1500
FLOPS_A_VIEW_PIXEL = 3500
FLOPS_A_ROTATED_PIXEL = 2500
MOST_PRETRAINED_EPOCHS = 20
MOST_STUDENT_EPOCHS = 60
# The rest of the wait goes to the teacher.
STUDENT_SHARE = 0.6
# Fewer images of any kind often seem to have an up by chance.
FEWEST_PHOTOGRAPHS = 300
LEAST_BATCH_A_PROCESS = {"cpu": 2, "mps": 2, "cuda": 16}
# Larger batches would leave a run too few steps.
MOST_FLOPS_A_BATCH = {"cpu": 1e11, "mps": 2e11, "cuda": 5e11}


def fit_encoder(choices: Choices, survey: Survey, device: str, pretrained: bool) -> EncoderOptions:
    """A pretrained backbone has the size that it was published for."""
    device = "cpu" if choices.run.recipe == "quick" else device
    options = EncoderOptions()
    preset = _preset(choices, survey, pretrained)
    if not pretrained:
        name = SmallBackbone.name if device == "cpu" else "resnet18"
        options = EncoderOptions(encoder=name, pretrained=False, adapt="all")
    elif not choices.over(LoopOptions()).epochs:
        options = EncoderOptions(adapt="none")
    elif "encoder_rate" in choices or "frozen_statistics" in choices:
        # These say how a backbone learns.
        options = EncoderOptions(adapt="all")
    options = choices.over(options)
    backbone = choose_backbone(options)
    # Scaling images that vary little would bury their signal, unless each is normalised.
    is_faint = all(std < 0.1 * abs(mean) for mean, std in zip(survey.mean, survey.std, strict=True))
    fitted = replace(
        options,
        image_size=backbone.usual_size(survey.side, device),
        # It did not help on textures, and has too few filters for the patches of many bands.
        whiten=isinstance(backbone, SmallBackbone) and preset != "texture" and survey.channels <= 3,
        normalise_each=not options.pretrained and (preset == "texture" or is_faint),
        # Batch-norm statistics taken from augmented views would undo the pretraining.
        frozen_statistics=options.pretrained,
    )
    return choices.over(fitted)


def fit_settings(
    choices: Choices, survey: Survey, encoder: EncoderOptions, fixed_size: bool
) -> Settings:
    """All but what `fit_schedule` adds."""
    return Settings(
        run=choices.run,
        encoder=encoder,
        loop=choices.over(LoopOptions()),
        augment=_augment(choices, survey, encoder, fixed_size),
        optimiser=_optimiser(choices, encoder),
        method=_method(choices, encoder),
        data=choices.data,
    )


def _preset(choices: Choices, survey: Survey, pretrained: bool) -> str:
    # Only from photographs, and from scratch, is it worth taking colour and brightness away.
    is_harsh = survey.are_photographs and survey.images >= FEWEST_PHOTOGRAPHS and not pretrained
    usual = PRESETS["photo" if is_harsh else "gentle"]
    return choices.over(usual).augment


def _augment(
    choices: Choices, survey: Survey, encoder: EncoderOptions, fixed_size: bool
) -> AugmentOptions:
    preset = _preset(choices, survey, encoder.pretrained)
    size = encoder.image_size
    fitted = replace(PRESETS[preset], crop_size=size)
    if preset == "gentle" and not survey.upright:
        fitted = replace(fitted, vertical_flip=0.5, quarter_turns=0.0 if survey.axial else 1.0)
    if preset == "gentle" and encoder.pretrained:
        fitted = replace(fitted, min_crop=0.3)
    if fixed_size:
        fitted = replace(fitted, max_crop=1.0)
    elif preset == "texture" and not encoder.adapter_learns_alone:
        # Half the side and a quarter of the area keep a texture at the scale it is embedded at.
        fitted = replace(fitted, crop_size=min(size, max(16, size // 2)))
    if preset == "photo" and size > 64:
        fitted = replace(fitted, min_crop=0.2, blur=0.3)
    if survey.channels != 3:
        fitted = replace(fitted, saturation=0.0, hue=0.0, greyscale=0.0)
    if not survey.is_8_bit:
        fitted = replace(fitted, solarise=0.0)
    options = choices.over(fitted)
    # Where only one end was chosen, the other gives way to it.
    low = options.min_crop
    high = options.max_crop
    options = choices.over(replace(options, min_crop=min(low, high), max_crop=max(low, high)))
    if options.min_crop > options.max_crop:
        raise HomelearnError("--min-crop cannot exceed --max-crop.")
    return options


def _optimiser(choices: Choices, encoder: EncoderOptions) -> OptimiserOptions:
    usual = OPTIMISERS["adamw" if encoder.pretrained else "muon"]
    fitted = OPTIMISERS[choices.over(usual).optimiser]
    if encoder.pretrained:
        fitted = replace(fitted, encoder_rate=0.02)
    return choices.over(fitted)


def _method(choices: Choices, encoder: EncoderOptions) -> MethodOptions:
    fitted = choices.over(method_defaults(choices.run.method))
    if isinstance(fitted, RedundancyOptions) and encoder.encoder != SmallBackbone.name:
        fitted = replace(fitted, head=(1024, 1024, 512))
    if isinstance(fitted, HOMEOptions) and fitted.moments == "cross" and fitted.orders != (2,):
        fitted = replace(fitted, views=3)
    return choices.over(fitted)


def fit_schedule(
    choices: Choices,
    settings: Settings,
    images: int,
    flops: int,
    hardware: Hardware,
    batch_limit: int = 0,
) -> Settings:
    """`settings` with epochs, batch size and precision, for an encoder of `flops` an image.

    A fitted batch has at most `batch_limit` images, unless that is 0.
    """
    precision = hardware.precision(settings.loop.precision)
    cost = _flops_an_image(settings, flops)
    budget = _budget(settings, hardware.device.type, precision)
    batch_size = _batch_size(settings, images, cost, budget, hardware)
    if batch_limit:
        batch_size = min(batch_size, batch_limit)
    affordable_epochs = round(budget / (cost + FLOPS_A_STEP / batch_size) / images)
    most_epochs = LoopOptions.epochs
    if settings.encoder.pretrained:
        most_epochs = (
            MOST_STUDENT_EPOCHS if settings.encoder.distil_from else MOST_PRETRAINED_EPOCHS
        )
    epochs = max(1, min(round(most_epochs * settings.loop.budget), affordable_epochs))

    loop = choices.over(replace(settings.loop, epochs=epochs, batch_size=batch_size))
    if settings.encoder.learns_nothing:
        loop = replace(loop, epochs=0)
    loop = replace(loop, batch_size=min(loop.batch_size, images), precision=precision)
    method = settings.method
    if isinstance(method, HOMEOptions):
        # Written out, the default weights stay with the run whatever later releases choose.
        method = replace(method, weight=weights_in_use(method, loop.batch_size))
    return replace(settings, loop=loop, method=method)


def _flops_an_image(settings: Settings, encoder_flops: int) -> float:
    image_pixels = settings.encoder.image_size**2
    view_pixels = settings.augment.crop_size**2
    flops_a_view_pixel = FLOPS_A_VIEW_PIXEL
    if settings.augment.rotate:
        flops_a_view_pixel += FLOPS_A_ROTATED_PIXEL
    of_encoder = encoder_flops * view_pixels / image_pixels
    return of_encoder + FLOPS_AN_IMAGE_PIXEL * image_pixels + flops_a_view_pixel * view_pixels


def _budget(settings: Settings, device: str, precision: str) -> float:
    budget = BUDGET["cpu" if settings.run.recipe == "quick" else device] * settings.loop.budget
    if device == "cpu" and precision == "float32":
        budget *= FLOAT32_CPU_SHARE
    if settings.encoder.distil_from:
        budget *= STUDENT_SHARE
    return budget


def _batch_size(
    settings: Settings, images: int, cost: float, budget: float, hardware: Hardware
) -> int:
    device = hardware.device.type
    batch_size = LoopOptions.batch_size
    if images >= 10_000 and budget / cost >= 500_000:
        batch_size *= 2
    if settings.encoder.pretrained:
        batch_size //= 2
    if settings.encoder.distil_from and device == "cpu":
        # There, more steps cost no more time.
        batch_size //= 2
    while batch_size > 16 and batch_size * cost > MOST_FLOPS_A_BATCH[device]:
        batch_size //= 2
    return max(batch_size, LEAST_BATCH_A_PROCESS[device] * hardware.ranks.count)
