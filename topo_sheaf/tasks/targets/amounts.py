"""Regression: each example has one or several amounts, with NaN for a missing one."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from topo_sheaf.tasks.metrics import MAE, PEARSON, R2, RMSE
from topo_sheaf.tasks.splits import Split
from topo_sheaf.tasks.targets.base import ClassWeight, Details, Loss, MetricLike, Target
from topo_sheaf.tasks.targets.predictions import AmountPredictions


@dataclass(frozen=True, eq=False)
class Amounts(Target):
    """Named amounts. A model's outputs are standardised, and `decode` gives them their units.

    The loss is the absolute error if the metric is, and otherwise the squared error. Amounts that
    are not `centred` are only scaled, so that their signs keep their meaning.
    """

    kind, metrics = "regress", (MAE, RMSE, R2, PEARSON)

    centred: bool = True

    @classmethod
    def of(
        cls, y: Tensor, names: list[Any], split: Split, metric: MetricLike, weights: ClassWeight
    ) -> Self:
        if weights is not None:
            raise ValueError("Amounts have no classes: leave out class_weight.")
        for name, column in zip(names, y.T, strict=True):
            known = column[~column.isnan()]
            if not len(known) or known.min() == known.max():
                found = f"is {known[0]:g} wherever it is given" if len(known) else "has no values"
                raise ValueError(f"The target {name!r} {found}, so there is nothing to learn.")
        return cls(names, cls.metric_for(metric))

    def __str__(self) -> str:
        return "1 amount" if self.n_outputs == 1 else f"{self.n_outputs:,} amounts"

    def check(self, y: Tensor, split: Split) -> None:
        super().check(y, split)
        if (absent := y[split.train].isnan().all(0)).any():
            raise ValueError(
                f"The target {self.output_names[int(absent.byte().argmax())]!r} has no value in "
                "the training part of a split: give it more values, or leave it out."
            )

    def fitted(self, y: Tensor) -> Self:
        y = y.double()
        centre = y.nanmean(0) if self.centred else y.new_zeros(y.shape[1])
        scale = (y - centre).square().nanmean(0).sqrt()
        state = {"centre": centre.tolist(), "scale": scale.where(scale > 0, 1).tolist()}
        return replace(self, state=state)

    def _units(self, like: Tensor) -> Tensor:
        values = [self.state["centre"], self.state["scale"]]
        return torch.tensor(values, dtype=torch.float64, device=like.device)

    def loss(self, y: Tensor) -> Loss:
        loss, (centre, scale) = super().loss(y), self._units(y)
        return lambda outputs, y: loss(outputs, ((y - centre) / scale).to(outputs.dtype))

    def default_loss(self, y: Tensor) -> Loss:
        counts = (~y.isnan()).sum(0)
        weights = len(y) / (counts.count_nonzero() * counts.clamp(min=1).double())

        def error(outputs: Tensor, y: Tensor) -> Tensor:
            errors = (outputs - y.nan_to_num()).masked_fill(y.isnan(), 0)
            sizes = errors.abs() if self.metric == MAE else errors.square()
            return sizes.sum(0) @ weights.to(sizes) / len(y)

        return error

    def score(self, outputs: Tensor, y: Tensor) -> float:
        return super().score(self.decode(outputs), y.double())

    def constant(self, y: Tensor) -> Tensor:
        """Return the median for the absolute error, and otherwise the mean."""
        y, (centre, scale) = y.double(), self._units(y)
        best = y.nanmedian(0).values if self.metric == MAE else y.nanmean(0)
        return (best - centre) / scale if self.centred else torch.zeros_like(best)

    def tally(self, outputs: Tensor, y: Tensor) -> Tensor:
        y = y.double()
        errors, spread = self.decode(outputs) - y, y - y.nanmean(0)
        terms = (~y.isnan()).double(), errors.abs(), errors.square(), spread.square()
        return torch.stack([each.nansum(0) for each in terms], 1).cpu()

    def details(self, tally: Tensor) -> Details:
        rows = [
            {
                "target": name,
                "support": int(count),
                "mae": absolute / count if count else None,
                "rmse": math.sqrt(squared / count) if count else None,
                "r2": 100 * (1 - squared / spread) if spread else None,
            }
            for name, (count, absolute, squared, spread) in zip(
                self.output_names, tally.tolist(), strict=True
            )
        ]
        return {"per_target": rows}

    def decode(self, outputs: Tensor) -> Tensor:
        centre, scale = self._units(outputs)
        return outputs * scale + centre

    def predictions(self, ids: Any, values: Tensor, id_name: Any, held_out: Tensor | None) -> Any:
        return AmountPredictions(ids, self.output_names, values, id_name, held_out)
