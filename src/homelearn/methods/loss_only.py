"""Methods that differ only in their loss and their head."""

from torch import nn

from homelearn.core.method import Output, Step, Views
from homelearn.errors import HomelearnError
from homelearn.losses import HOMELoss, Loss
from homelearn.methods.options import HOMEOptions, MethodOptions
from homelearn.methods.parts import Projected, output_of


class LossOnly(Projected):
    def __init__(self, encoder: nn.Module, width: int, options: MethodOptions, loss: Loss) -> None:
        super().__init__(encoder, width, options)
        self.loss = loss

    def forward(self, views: Views, step: Step) -> Output:
        features, embeddings = self.project(views)
        embeddings = step.gather(embeddings)
        terms = self.loss.terms(*embeddings, **self.context(views, step))
        return output_of(terms, features, embeddings)

    def context(self, views: Views, step: Step) -> dict[str, object]:
        """Keyword arguments for the loss."""
        return {}


class HOME(LossOnly):
    def __init__(self, encoder: nn.Module, width: int, options: HOMEOptions) -> None:
        loss = _home_loss(options)
        super().__init__(encoder, width, options, loss)
        if loss.fewest_features > self.width:
            raise HomelearnError(
                f"Order {max(loss.weights)} needs a --head that ends {loss.fewest_features} wide "
                "or more."
            )
        self._draws_a_view = options.moments == "self-one"

    def context(self, views: Views, step: Step) -> dict[str, object]:
        if not self._draws_a_view:
            return {}
        drawn = step.generator("self-one").integers(len(views.large))
        return {"view": int(drawn)}


def weights_in_use(options: HOMEOptions, batch_size: int) -> tuple[float, ...]:
    """HOME's weights as given, or else its defaults for this batch size."""
    if options.weight:
        return options.weight
    by_order = _home_loss(options).weights_at(batch_size)
    orders = by_order if options.orders == "all" else options.orders
    return tuple(float(f"{by_order[order]:.3g}") for order in orders)


def _weight_argument(options: HOMEOptions) -> float | dict[int, float] | None:
    """--weight in the form that `HOMELoss` takes."""
    if not options.weight:
        return None
    if len(options.weight) == 1:
        return options.weight[0]
    if options.orders == "all" or len(options.weight) != len(options.orders):
        raise HomelearnError("--weight takes one number, or one for each of --orders.")
    return dict(zip(options.orders, options.weight, strict=True))


def _home_loss(options: HOMEOptions) -> HOMELoss:
    weight = _weight_argument(options)
    try:
        loss = HOMELoss(
            options.orders,
            weight,
            options.moments,
            options.unbiased,
            options.gamma,
            repeats=options.repeats,
        )
    except ValueError as error:
        raise HomelearnError(str(error)) from error
    highest = max(loss.weights)
    if options.moments == "cross" and highest > options.views:
        raise HomelearnError(f"Cross moments of order {highest} need --views {highest} or more.")
    return loss
