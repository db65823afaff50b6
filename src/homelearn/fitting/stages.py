"""The stages of a fit, in their order.

Every process calls each stage. A stage that has stopped keeps its work on disk, so a run
continues by going through the same list again.
"""

import math
from collections.abc import Callable

from homelearn.fitting.adapting import prepare_adapter
from homelearn.fitting.assembling import assemble_adapter
from homelearn.fitting.cached_views import Stopped, cache_backbone_views
from homelearn.fitting.fit import Fit
from homelearn.fitting.steps import take_steps
from homelearn.fitting.student_whitening import fit_student_whitening
from homelearn.fitting.teaching import prepare_lessons
from homelearn.settings.choices import Choices
from homelearn.settings.pretrained import fit_adapter_training
from homelearn.settings.sections import Settings
from homelearn.training.loop import Ending, run_steps

Stage = Callable[[Fit], Ending]


def stages_for(settings: Settings) -> list[Stage]:
    if settings.encoder.distil_from:
        return [ask_teacher, take_steps, finish_student]
    if settings.adapter is None:
        # From scratch, of format 1, or with --adapt none, which has 0 steps.
        return [take_steps]
    if not settings.encoder.adapter_learns_alone:
        # The adapter is fitted to the backbone that the steps have left.
        return [take_steps, share_views, fit_closed_form, train_mlp]
    if not settings.loop.epochs:
        # This adapter has no MLP, or keeps that of --init as it is.
        return [share_views, fit_closed_form]
    return [share_views, fit_closed_form, take_steps]


def share_views(fit: Fit) -> Ending:
    """Each process passes its share of the views through the backbone.

    A single process leaves that to `fit_closed_form`, which computes whatever is missing.
    """
    ranks = fit.hardware.ranks
    if ranks.count == 1:
        return "finished"
    is_done = cache_backbone_views(fit)
    return "finished" if all(ranks.from_all(is_done)) else "out of time"


def fit_closed_form(fit: Fit) -> Ending:
    """The adapter's whitening, any small encoder that joins it, and the inputs of its MLP."""
    return _alone(prepare_adapter, fit)


def ask_teacher(fit: Fit) -> Ending:
    return _alone(prepare_lessons, fit)


def finish_student(fit: Fit) -> Ending:
    return _alone(fit_student_whitening, fit)


def _alone(work: Callable[[Fit], None], fit: Fit) -> Ending:
    def in_first_process() -> Ending:
        try:
            work(fit.alone())
        except Stopped as stop:
            return stop.ending
        return "finished"

    return fit.hardware.ranks.from_first(in_first_process)


def train_mlp(fit: Fit) -> Ending:
    """The options went to the backbone's steps. The MLP has its defaults, and takes seconds."""
    run = fit.run

    def in_first_process() -> Ending:
        manifest = run.manifest()
        defaults = Choices({"method": manifest.settings.run.method})
        settings = fit_adapter_training(defaults, manifest.settings, manifest.images)
        assembly = assemble_adapter(run, settings, fit.alone().hardware)
        ending = run_steps(assembly.trainer, assembly.views, None, math.inf, math.inf)
        if ending == "finished":
            run.write_weights(assembly.encoder.weights(), run.saved_step())
        return ending

    return fit.hardware.ranks.from_first(in_first_process)
