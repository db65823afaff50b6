"""One step of training, and the state that a checkpoint holds."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from homelearn.core.method import Method, Output, Step, Views
from homelearn.core.seeds import seeded_torch
from homelearn.errors import HomelearnError
from homelearn.training.global_norm import global_batch_norm
from homelearn.training.hardware import Hardware
from homelearn.training.optimiser import Optimiser
from homelearn.training.options import LoopOptions, OptimiserOptions

# Small gradients would vanish in float16, so its loss is scaled up as far as they stay finite.
FIRST_LOSS_SCALE = 2.0**14
STEPS_A_DOUBLING = 1000


class Trainer:
    def __init__(
        self,
        method: Method,
        loop: LoopOptions,
        optimiser: OptimiserOptions,
        images: int,
        hardware: Hardware,
    ) -> None:
        if loop.batch_size < 2 * hardware.ranks.count:
            raise HomelearnError(
                f"A batch of {loop.batch_size} is too small for {hardware.ranks.count} "
                "processes: each needs 2 images or more."
            )
        per_epoch = images // loop.batch_size
        self.step = Step(
            index=0,
            total=loop.epochs * per_epoch,
            per_epoch=per_epoch,
            batch_size=loop.batch_size,
            seed=loop.seed,
            ranks=hardware.ranks,
        )
        self.device = hardware.device
        self.method = method.to(self.device).train()
        precision = hardware.precision(loop.precision)
        self._autocast = partial(hardware.autocast, precision)
        self.in_bfloat16 = precision == "bfloat16"
        self._loss_scale = FIRST_LOSS_SCALE if precision == "float16" else None
        dtype = torch.bfloat16 if self.in_bfloat16 else next(method.parameters()).dtype
        self._optimiser = Optimiser(method, optimiser, dtype)
        self._statistics = [
            buffer
            for layer in method.modules()
            if getattr(layer, "track_running_stats", False)
            for buffer in layer.buffers(recurse=False)
        ]
        self._is_compiled = False
        self._parallel: nn.Module = method
        if hardware.ranks.count > 1:
            # Buffers need no broadcast: every process computes them from the global batch.
            self._parallel = DistributedDataParallel(method, broadcast_buffers=False)

    def compile(self) -> None:
        """The work happens in the next step. On CUDA, replayed graphs spare the kernel launches."""
        mode = "reduce-overhead" if self.device.type == "cuda" else None
        self.method.encoder.compile(dynamic=False, mode=mode)
        self._is_compiled = True

    def uncompiled(self) -> AbstractContextManager[object]:
        """For other uses of the encoder, each of which would be compiled anew."""
        return torch.compiler.set_stance("force_eager") if self._is_compiled else nullcontext()

    @property
    def is_done(self) -> bool:
        return self.step.index >= self.step.total

    def gradients(self, views: Views) -> Output:
        """Forward and backward. Afterwards each parameter has the global batch's gradient."""
        step = self.step
        ranks = self.step.ranks
        self.method.zero_grad()
        if self._is_compiled:
            torch.compiler.cudagraph_mark_step_begin()
        with (
            seeded_torch(step.seed, "layers", step.index, ranks.rank, device=self.device),
            self._autocast(),
            global_batch_norm() if ranks.count > 1 else nullcontext(),
        ):
            output: Output = self._parallel(views, step)
        if self._loss_scale is None:
            output.loss.backward()
        else:
            (output.loss * self._loss_scale).backward()
            for parameter in self.method.parameters():
                if parameter.grad is not None:
                    parameter.grad /= self._loss_scale
        return output

    def advance(self, views: Views) -> Output | None:
        """Take the next step. One that is not finite changes nothing, and gives None."""
        before = [buffer.clone() for buffer in self._statistics]
        output = self.gradients(views)
        if self._is_finite(output.loss):
            self._update(output)
            return output
        for buffer, old in zip(self._statistics, before, strict=True):
            buffer.copy_(old)
        if self._loss_scale and self._loss_scale > 1 and output.loss.isfinite():
            # Only the scaled gradient overflowed, so the step is taken again.
            self._loss_scale /= 2
            return self.advance(views)
        self.step = replace(self.step, index=self.step.index + 1)
        return None

    def advance_many(self, views_of: Callable[[Step], Views], count: int) -> list[Output | None]:
        """What `count` calls of `advance` give, but the host waits for the device only once.

        The steps are taken unchecked. If one was not finite, all are undone and taken singly.
        """
        if count > 1:
            before = copy.deepcopy(self.state_dict())
            outputs: list[Output | None] = []
            checks = []
            for _ in range(count):
                output = self.gradients(views_of(self.step))
                checks.append(self._is_finite(output.loss))
                self._update(output)
                outputs.append(output)
            if torch.stack(checks).all():
                return outputs
            self.load_state_dict(before)
        return [self.advance(views_of(self.step)) for _ in range(count)]

    def _update(self, output: Output) -> None:
        self._optimiser.update(self.step)
        self.method.after_step(output, self.step)
        self.step = replace(self.step, index=self.step.index + 1)
        if self._loss_scale and self.step.index % STEPS_A_DOUBLING == 0:
            self._loss_scale *= 2

    def _is_finite(self, loss: Tensor) -> Tensor:
        # All of these are the same in every process, so all decide alike.
        gradients = [p.grad for p in self.method.parameters() if p.grad is not None]
        statistics = [buffer for buffer in self._statistics if buffer.is_floating_point()]
        norm = torch.nn.utils.get_total_norm(gradients + statistics)
        return (loss.detach() + norm).isfinite()

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step.index,
            "method": self.method.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "loss_scale": self._loss_scale,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = replace(self.step, index=state["step"])
        self.method.load_state_dict(state["method"])
        self._optimiser.load_state_dict(state["optimiser"])
        # A run may continue on a card with another precision.
        if self._loss_scale:
            self._loss_scale = state.get("loss_scale") or FIRST_LOSS_SCALE
