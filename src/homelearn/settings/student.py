"""The defaults of a run that distils another."""

from dataclasses import replace

from homelearn.augment.options import PRESETS, AugmentOptions
from homelearn.models.options import DEFAULT_STUDENT, EncoderOptions
from homelearn.settings.choices import Choices
from homelearn.settings.sections import Settings
from homelearn.training.options import OPTIMISERS

# In the same time, more steps at this size gained more than 128 pixels did.
IMAGE_SIZE = 96
# The teacher embeds each of them once.
MOST_IMAGES = {"cpu": 6000, "mps": 50_000, "cuda": 200_000}
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.01
# The target is the whole image's embedding, so a view must keep most of it.
MIN_CROP = 0.6


def student_options(choices: Choices, teacher: EncoderOptions) -> EncoderOptions:
    """Of one that starts from published weights."""
    fitted = EncoderOptions(
        encoder=DEFAULT_STUDENT,
        adapt="all",
        image_size=IMAGE_SIZE,
        normalise_each=teacher.normalise_each,
    )
    return choices.over(fitted)


def fit_student(
    choices: Choices, settings: Settings, teacher: AugmentOptions, device: str
) -> Settings:
    """A student's views are turned and flipped as its teacher's were, and keep their colours."""
    augment = replace(
        PRESETS["gentle"],
        crop_size=settings.encoder.image_size,
        min_crop=min(MIN_CROP, choices.over(PRESETS["gentle"]).max_crop),
        flip=teacher.flip,
        vertical_flip=teacher.vertical_flip,
        quarter_turns=teacher.quarter_turns,
        jitter=0.0,
    )
    optimiser = settings.optimiser
    if optimiser.optimiser == "adamw":
        optimiser = replace(
            OPTIMISERS["adamw"], learning_rate=LEARNING_RATE, weight_decay=WEIGHT_DECAY
        )
    return replace(
        settings,
        augment=settings.augment if "augment" in choices else choices.over(augment),
        optimiser=choices.over(replace(optimiser, encoder_rate=1.0)),
        loop=choices.over(replace(settings.loop, max_images=MOST_IMAGES[device])),
    )
