"""Run under torchrun: save each method's gradients and state, from this rank's own rows."""

import sys

import torch
from small_methods import BATCH, CASES, random_views, small_trainer

from homelearn.core.ranks import Ranks
from homelearn.training.hardware import claim


def outcomes(ranks=None):
    results, ranks = [], ranks or Ranks()
    for case in CASES:
        trainer, settings = small_trainer(ranks, **case)
        rows = ranks.rows(BATCH)
        # The second step also depends on what the first left in teachers, queues and centres.
        trainer.advance(random_views(settings, 0, rows))
        poisoned = random_views(settings, 1, rows)
        if ranks.is_first:
            poisoned.large[0][0] = torch.nan
        assert trainer.advance(poisoned) is None
        trainer.gradients(random_views(settings, 2, rows))
        named = trainer.method.named_parameters()
        gradients = {f"gradient of {name}": p.grad for name, p in named if p.grad is not None}
        results.append(gradients | dict(trainer.method.named_buffers()))
    return results


if __name__ == "__main__":
    with claim("cpu") as hardware:
        torch.save(outcomes(hardware.ranks), f"{sys.argv[1]}/{hardware.ranks.rank}.pt")
