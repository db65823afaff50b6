"""The options of the loop, of the optimiser, and of the machine that they run on."""

from typing import Annotated, Literal

from homelearn.config.option import Amount, Help, Positive, Section, Several, Share, Whole

Precision = Literal["auto", "float32", "bfloat16", "float16"]


class LoopOptions(Section):
    """The training loop"""

    epochs: Annotated[Whole, Help("passes over the images", "a budget", common=True)] = 200
    batch_size: Annotated[Several, Help("images a step, in all", "the data", common=True)] = 128
    max_images: Annotated[Whole, Help("train on a sample this large; 0 is all", "--adapt")] = 0
    budget: Annotated[Positive, Help("multiplies the work that the defaults are fitted to")] = 1.0
    seed: Annotated[Whole, Help("of the weights, the order and the views", common=True)] = 0
    precision: Annotated[Precision, Help("of the network; losses always use float32")] = "auto"


class OptimiserOptions(Section):
    """The optimiser"""

    optimiser: Annotated[
        Literal["muon", "adamw", "sgd", "lars"], Help("the update rule", "--pretrained")
    ] = "muon"
    learning_rate: Annotated[Positive, Help("the rate after the warm-up", "the optimiser")] = 0.03
    final_learning_rate: Annotated[Amount, Help("the rate at which the cosine ends")] = 0.0
    encoder_rate: Annotated[Amount, Help("the backbone's share of the rate", "--pretrained")] = 1.0
    weight_decay: Annotated[Amount, Help("not of biases and norms", "the optimiser")] = 0.05
    decay_everything: Annotated[bool, Help("decay biases and norms too")] = False
    warmup: Annotated[Share, Help("share of the run in which the rate rises from 0")] = 0.05


OPTIMISERS = {
    "muon": OptimiserOptions(),
    "adamw": OptimiserOptions(optimiser="adamw", learning_rate=3e-3),
    "sgd": OptimiserOptions(optimiser="sgd", learning_rate=0.1, weight_decay=5e-4),
    "lars": OptimiserOptions(optimiser="lars", learning_rate=0.3, weight_decay=1e-4),
}


class RuntimeOptions(Section):
    """Runtime options (a run may continue with other values)"""

    device: Annotated[str, Help("auto, cpu, cuda, cuda:1 or mps", common=True)] = "auto"
    max_time: Annotated[
        str | Amount, Help("stop after 90s, 10m or 2h; run again to continue", common=True)
    ] = ""
    checkpoint_every: Annotated[str | Amount, Help("time between checkpoints")] = "2m"
    compile: Annotated[
        bool, Help("torch.compile the encoder, with CUDA graphs on a GPU; it repays long runs")
    ] = False
    tensorboard: Annotated[bool, Help("also log to RUN/tensorboard")] = False
