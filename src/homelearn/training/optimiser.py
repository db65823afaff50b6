"""The optimisers, their parameter groups, and the rate as a function of the step."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import nn

from homelearn.core.method import Group, Method, Step
from homelearn.training.muon import Muon
from homelearn.training.options import OptimiserOptions

# Beside Muon, AdamW takes biases, norms and the first layer, at this share of the rate.
ADAMW_SHARE = 0.1
_FEWEST_MUON_INPUTS = 16
_SGD_MOMENTUM = 0.9
_LARS_TRUST = 0.02


class _Treatment(NamedTuple):
    rate_scale: float
    fixed_rate: bool
    frozen_epochs: int
    weight_decay: float
    by_muon: bool


def rate_at(step: Step, options: OptimiserOptions, fixed: bool = False) -> float:
    """A linear warm-up, then half a cosine down to the final rate."""
    warmup = int(options.warmup * step.total)
    if step.index < warmup:
        return options.learning_rate * (step.index + 1) / warmup
    if fixed:
        return options.learning_rate
    fading = (1 + math.cos(math.pi * (step.index - warmup) / (step.total - warmup))) / 2
    final = options.final_learning_rate
    return final + (options.learning_rate - final) * fading


class Optimiser:
    def __init__(self, method: Method, options: OptimiserOptions, dtype: torch.dtype) -> None:
        self._options = options
        groups = _groups(method, options)
        by_muon = [group for group in groups if group["by_muon"]]
        rest = [group for group in groups if not group["by_muon"]]
        self._parts: list[torch.optim.Optimizer] = []
        if by_muon:
            self._parts.append(Muon(by_muon, dtype))
        if rest:
            self._parts.append(_standard_optimiser(rest, options))

    def update(self, step: Step) -> None:
        for part in self._parts:
            for group in part.param_groups:
                rate = rate_at(step, self._options, group["fixed_rate"])
                group["lr"] = group["rate_scale"] * rate
                if step.epoch < group["frozen_epochs"]:
                    for parameter in group["params"]:
                        parameter.grad = None
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


def _standard_optimiser(
    groups: list[dict[str, Any]], options: OptimiserOptions
) -> torch.optim.Optimizer:
    if options.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=_SGD_MOMENTUM, fused=True)
    if options.optimiser == "lars":
        from timm.optim.lars import Lars

        return Lars(groups, momentum=_SGD_MOMENTUM, trust_coeff=_LARS_TRUST, trust_clip=True)
    return torch.optim.AdamW(groups, fused=True)


def _groups(method: Method, options: OptimiserOptions) -> list[dict[str, Any]]:
    uses_muon = options.optimiser == "muon"
    special = {id(p): group for group in method.special_groups() for p in group.parameters}
    of_encoder = {id(parameter) for parameter in method.encoder.parameters()}
    alike: dict[_Treatment, list[nn.Parameter]] = defaultdict(list)
    for parameter in method.parameters():
        if not parameter.requires_grad:
            continue
        group = special.get(id(parameter), Group([]))
        is_matrix = parameter.ndim > 1 and len(parameter) > 1
        by_muon = uses_muon and is_matrix and parameter.shape[1] >= _FEWEST_MUON_INPUTS
        scale = options.encoder_rate if id(parameter) in of_encoder else 1.0
        if uses_muon and not by_muon:
            scale *= ADAMW_SHARE
        decay = options.weight_decay if is_matrix or options.decay_everything else 0.0
        treatment = _Treatment(
            rate_scale=scale,
            fixed_rate=group.fixed_rate,
            frozen_epochs=group.frozen_epochs,
            weight_decay=decay,
            by_muon=by_muon,
        )
        alike[treatment].append(parameter)
    return [{"params": params, **treatment._asdict()} for treatment, params in alike.items()]
