"""One step of training, and the state that a checkpoint holds."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from homelearn.core.method import Method, Output, Step, Views
from homelearn.core.seeds import seeded_torch
from homelearn.errors import HomelearnError
from homelearn.networks.encoders import lay_out
from homelearn.networks.global_norm import GlobalBatchNorm
from homelearn.networks.small_maps import speed_up_small_maps
from homelearn.options import Settings
from homelearn.training.hardware import Hardware
from homelearn.training.optimiser import Optimiser


class Trainer:
    def __init__(
        self,
        method: Method,
        settings: Settings,
        images: int,
        hardware: Hardware,
    ) -> None:
        if settings.batch_size < 2 * hardware.ranks.count:
            raise HomelearnError(
                f"A batch of {settings.batch_size} is too small for {hardware.ranks.count} "
                "processes: each needs 2 images or more."
            )
        per_epoch = images // settings.batch_size
        self.step = Step(
            0,
            settings.epochs * per_epoch,
            per_epoch,
            settings.batch_size,
            settings.seed,
            hardware.ranks,
        )
        self.device = hardware.device
        self.method = method.to(self.device).train()
        lay_out(method, settings.encoder)
        self._half = hardware.precision(settings.precision) == "bfloat16"
        dtype = torch.bfloat16 if self._half else next(method.parameters()).dtype
        self._optimiser = Optimiser(method, settings, dtype)
        self._statistics = [
            buffer
            for layer in method.modules()
            if getattr(layer, "track_running_stats", False)
            for buffer in layer.buffers(recurse=False)
        ]
        if self._half and not hardware.is_accelerated:
            speed_up_small_maps(method.encoder)
        self._network: nn.Module = method
        if hardware.ranks.count > 1:
            # Buffers need no broadcast: every process computes them from the global batch.
            self._network = DistributedDataParallel(method, broadcast_buffers=False)

    @property
    def is_done(self) -> bool:
        return self.step.index >= self.step.total

    def gradients(self, views: Views) -> Output:
        """Forward and backward. Afterwards each parameter has the global batch's gradient."""
        step, ranks = self.step, self.step.ranks
        self.method.zero_grad()
        with (
            seeded_torch(step.seed, "layers", step.index, ranks.rank, device=self.device),
            torch.autocast(self.device.type, torch.bfloat16, enabled=self._half),
            GlobalBatchNorm() if ranks.count > 1 else nullcontext(),
        ):
            output: Output = self._network(views, step)
        output.loss.backward()
        return output

    def advance(self, views: Views) -> Output | None:
        """Take the next step. One that is not finite changes nothing, and gives None."""
        before = [buffer.clone() for buffer in self._statistics]
        output: Output | None = self.gradients(views)
        if output is not None and self._is_finite(output.loss):
            self._optimiser.update(self.step)
            self.method.after_step(output, self.step)
        else:
            output = None
            for buffer, old in zip(self._statistics, before, strict=True):
                buffer.copy_(old)
        self.step = replace(self.step, index=self.step.index + 1)
        return output

    def _is_finite(self, loss: Tensor) -> bool:
        # All of these are the same in every process, so all decide alike.
        gradients = [p.grad for p in self.method.parameters() if p.grad is not None]
        statistics = [buffer for buffer in self._statistics if buffer.is_floating_point()]
        return bool((loss + torch.nn.utils.get_total_norm(gradients + statistics)).isfinite())

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step.index,
            "method": self.method.state_dict(),
            "optimiser": self._optimiser.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = replace(self.step, index=state["step"])
        self.method.load_state_dict(state["method"])
        self._optimiser.load_state_dict(state["optimiser"])
