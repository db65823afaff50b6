"""MoCo: each view must find its key from an EMA teacher among a queue of past keys."""

from torch import nn

from homelearn.core.method import Output, Step, Views
from homelearn.losses import MoCoLoss
from homelearn.methods.options import MoCoOptions
from homelearn.methods.parts import EMATeacher, Projected, Queue, mean_terms, other_views, output_of


class MoCo(Projected):
    def __init__(self, encoder: nn.Module, width: int, options: MoCoOptions) -> None:
        super().__init__(encoder, width, options)
        self.teacher = EMATeacher([self.encoder, self.projector], options)
        self.queue = Queue(options.queue_size, self.width)
        self.loss = MoCoLoss(options.temperature)

    def forward(self, views: Views, step: Step) -> Output:
        features, queries = self.project(views)
        queries = step.gather(queries)
        keys = self.teacher(views, step)
        terms = [
            self.loss.terms(queries[i], keys[j], negatives=self.queue.rows)
            for i, j in other_views(len(keys))
        ]
        return output_of(mean_terms(terms), features, queries, carried=keys[0])

    def after_step(self, output: Output, step: Step) -> None:
        assert output.carried is not None
        self.queue.push(output.carried)
        self.teacher.follow(step)
