"""Defaults that fit the data and the hardware. None depends on the clock or on the rank count."""

import tomllib
from dataclasses import fields
from importlib import resources

from homelearn.data.survey import Survey
from homelearn.errors import HomelearnError
from homelearn.methods.catalogue import METHODS
from homelearn.networks.encoders import OWN, SMALL, published_config
from homelearn.option_values import OPTIONS, Values, checked
from homelearn.options import MethodName, MethodOptions, Settings

# The work of a default run: an encoder's forward operations, summed over the images of all steps.
# On a CPU with bfloat16 it takes 2 cores about 10 minutes.
WORK = {"cpu": 2.8e13, "mps": 4e14, "cuda": 1e16}
FLOAT32_CPU_SHARE = 0.6
# What else a step costs, measured in the same unit: the optimiser, and work on each pixel.
WORK_A_STEP = 5e8
WORK_AN_IMAGE_PIXEL, WORK_A_VIEW_PIXEL, WORK_A_ROTATED_PIXEL = 1500, 3500, 2500
MOST_EPOCHS = 200
MOST_PRETRAINED_EPOCHS = 20
# Forward operations in one batch, as a stand-in for its memory.
MOST_WORK_A_BATCH = {"cpu": 1e11, "mps": 2e11, "cuda": 5e11}

OPTIMISERS: dict[str, Values] = {
    "muon": {"learning_rate": 0.03, "weight_decay": 0.05},
    "adamw": {"learning_rate": 3e-3, "weight_decay": 0.05},
    "sgd": {"learning_rate": 0.1, "weight_decay": 5e-4},
    "lars": {"learning_rate": 0.3, "weight_decay": 1e-4},
}
PRESETS: dict[str, Values] = {
    "photo": {
        "min_crop": 0.4,
        "greyscale": 0.2,
        "solarise": 0.2,
    },
    "texture": {
        "min_crop": 0.1,
        "max_crop": 0.4,
        "vertical_flip": 0.5,
        "quarter_turns": 1.0,
        "rotate": 45.0,
        "brightness": 0.6,
        "contrast": 0.6,
        "saturation": 0.8,
        "hue": 0.5,
        "greyscale": 0.5,
        "normalise_each": True,
    },
}
_COLOUR_ONLY = ("saturation", "hue", "greyscale")
_EVERY_METHOD_TAKES = ("views", "head")


def foreign_options(method: MethodName) -> set[str]:
    """The method options that this method has no use for."""
    own = {*_EVERY_METHOD_TAKES, *METHODS[method].defaults}
    return {field.name for field in fields(MethodOptions)} - own


def with_recipe(given: Values) -> Values:
    """`given` on top of its recipe, on top of what its method's name settles."""
    method: MethodName = given.get("method", Settings.method)
    if foreign := sorted(foreign_options(method) & set(given)):
        raise HomelearnError(f"{OPTIONS[foreign[0]].flag} does not apply to --method {method}.")
    fixed = METHODS[method].fixed
    for name in fixed:
        if given.get(name, fixed[name]) != fixed[name]:
            raise HomelearnError(
                f"{method} fixes {OPTIONS[name].flag}. Use --method home to set it."
            )
    recipe: Values = {}
    if given.get("recipe"):
        file = resources.files("homelearn.runs") / "recipes" / f"{given['recipe']}.toml"
        recipe = tomllib.loads(file.read_text(encoding="utf-8"))
        for part in recipe.pop("for", []):
            recipe |= part if method in part.pop("methods") else {}
    return {**checked(recipe), **fixed, **given}


def fit_to_images(chosen: Values, survey: Survey, device: str) -> Values:
    """All settings but the length of the run and the batch size, with `chosen` kept."""
    pretrained = chosen.get("pretrained", False)
    encoder = chosen.get("encoder", SMALL if device == "cpu" and not pretrained else "resnet18")
    if pretrained and encoder in (SMALL, OWN):
        raise HomelearnError("--pretrained needs a timm encoder, such as --encoder resnet18.")
    if chosen.get("whiten") and (pretrained or encoder == OWN):
        raise HomelearnError("--whiten would overwrite the first layer of the encoder you gave.")
    size = chosen.get("image_size") or _image_size(encoder, pretrained, survey, device)
    preset = chosen.get("augment", "photo" if survey.upright else "texture")
    optimiser = chosen.get("optimiser", "adamw" if pretrained else "muon")
    entry = METHODS[chosen.get("method", Settings.method)]

    fitted: Values = {
        "encoder": encoder,
        # It did not help on textures, and has too few filters for the patches of many bands.
        "whiten": encoder == SMALL and preset == "photo" and survey.channels <= 3,
        "image_size": size,
        # Half the side and a quarter of the area keep a texture at the scale it is embedded at.
        "crop_size": size if preset == "photo" else min(size, max(16, size // 2)),
        "augment": preset,
        **PRESETS[preset],
        "optimiser": optimiser,
        **OPTIMISERS[optimiser],
        "head": (256, 256) if encoder == SMALL else (1024, 1024, 512),
        **entry.defaults,
    }
    if pretrained:
        # Batch-norm statistics taken from augmented views would undo the pretraining.
        fitted |= {"encoder_rate": 0.02, "normalise_each": False, "frozen_statistics": True}
    if preset == "photo" and size > 64:
        fitted |= {"min_crop": 0.2, "blur": 0.3}
    if survey.channels != 3:
        fitted |= dict.fromkeys(_COLOUR_ONLY, 0.0)
    if not survey.is_8_bit:
        fitted["solarise"] = 0.0
    if _varies_little(survey) and not pretrained:
        # Scaling such images at random would bury their signal, unless each is normalised.
        fitted["normalise_each"] = True
    if chosen.get("moments") == "cross" and chosen.get("orders") != (2,):
        fitted["views"] = 3
    fitted["max_crop"] = max(fitted.get("max_crop", 1.0), chosen.get("min_crop", 0.0))
    fitted["min_crop"] = min(fitted["min_crop"], chosen.get("max_crop", 1.0))

    values = fitted | chosen
    if values["min_crop"] > values["max_crop"]:
        raise HomelearnError("--min-crop cannot exceed --max-crop.")
    return values


def fit_schedule(values: Values, images: int, operations: int, device: str, half: bool) -> Values:
    """`values` with epochs and a batch size, for an encoder of `operations` an image."""
    image, view = values["image_size"] ** 2, values["crop_size"] ** 2
    a_view_pixel = WORK_A_VIEW_PIXEL + WORK_A_ROTATED_PIXEL * bool(values.get("rotate"))
    work = operations * view / image + WORK_AN_IMAGE_PIXEL * image + a_view_pixel * view
    budget = WORK["cpu" if values.get("recipe") == "quick" else device]
    if device == "cpu" and not half:
        budget *= FLOAT32_CPU_SHARE

    batch_size = 256 if images >= 10_000 and budget / work >= 500_000 else 128
    if values.get("pretrained"):
        batch_size //= 2
    while batch_size > 16 and batch_size * work > MOST_WORK_A_BATCH[device]:
        batch_size //= 2
    most_epochs = MOST_PRETRAINED_EPOCHS if values.get("pretrained") else MOST_EPOCHS
    epochs = round(budget / (work + WORK_A_STEP / batch_size) / images)
    values = {"epochs": max(1, min(most_epochs, epochs)), "batch_size": batch_size} | values
    values["batch_size"] = min(values["batch_size"], images)
    return values


def _image_size(encoder: str, pretrained: bool, survey: Survey, device: str) -> int:
    if pretrained and (config := published_config(encoder)).get("fixed_input_size"):
        return int(config["input_size"][1]) if config["input_size"][1] <= 256 else 224
    if pretrained:
        return min(max(survey.side, 96), 128 if device == "cpu" else 224)
    size = min(max(survey.side, 16), {"cpu": 64, "mps": 96, "cuda": 224}[device])
    return size if encoder in (SMALL, OWN) else -(-size // 8) * 8


def _varies_little(survey: Survey) -> bool:
    return all(std < 0.1 * abs(mean) for mean, std in zip(survey.mean, survey.std, strict=True))
