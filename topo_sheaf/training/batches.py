"""Training on sampled subgraphs, in one process or in several."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from topo_sheaf.tasks.task import Task
from topo_sheaf.training import distributed
from topo_sheaf.training.config import FitConfig
from topo_sheaf.training.runtime import derive_seed, seeded
from topo_sheaf.training.steps import Objective, Predictor


class MiniBatch:
    """A model that takes a step for each batch of the training `rows`.

    A batch is cut into ``config.subgraphs`` parts, whose gradients add up. Each part has its own
    subgraph and its own random numbers, so a step is the same however many processes share it.
    """

    def __init__(self, model: nn.Module, task: Task, rows: Tensor, config: FitConfig) -> None:
        cx = task.examples.complex
        self.max_rank = cx.max_rank if hasattr(model, "structure") else 1
        self.examples = task.examples
        self.sample = task.examples.sampler(config.neighbours, self.max_rank)
        self.process, self.n_processes = distributed.process_rank(), distributed.world_size()
        self.model, self.config, self.n_outputs = model, config, task.target.n_outputs
        self.predictor = Predictor.on(model, task, config.chunk_size)
        self.device = self.predictor.device
        self.rows, self.y = rows.cpu().numpy(), task.y.to(self.device)
        self.objective = Objective(model, task.target.loss(self.y[rows.to(self.device)]))
        self.shared = None
        if self.n_processes > 1:
            distributed.join(self.device, config.subgraphs)
            self._check_agreement(cx.shape)
            self.shared = DistributedDataParallel(self.objective, find_unused_parameters=True)

    def gradients(self, epoch: int) -> Iterator[float]:
        """Leave each step's gradients in the model, and yield its share of the epoch's loss."""
        self.model.train()
        rows = self.rows
        if drawn := self.examples.draw(torch.from_numpy(rows), self.config.seed, epoch):
            self.sample = drawn[0].sampler(self.config.neighbours, self.max_rank)
            rows, self.y = np.arange(len(drawn[1])), drawn[1].to(self.device)
        order = np.random.default_rng([self.config.seed, epoch]).permutation(rows)
        n_steps = -(-len(order) // (self.config.batch_size or len(order)))
        for step, batch in enumerate(np.array_split(order, n_steps)):
            parts = list(enumerate(np.array_split(batch, min(self.config.subgraphs, len(batch)))))
            own = parts[self.process :: self.n_processes]
            loss = torch.zeros((), dtype=torch.float64)
            # A process with no part still has to join in the sum, and adds nothing to it.
            for turn, (index, seeds) in enumerate(own or [(0, batch[:1])], start=1):
                share = len(seeds) / len(batch) if own else 0
                seed = derive_seed(self.config.seed, epoch, step, index)
                loss += self._backward(seeds, share, seed, last=turn >= len(own))
            yield distributed.add_all(loss.to(self.device)).item() * len(batch) / len(order)

    def _backward(self, seeds: np.ndarray, share: float, seed: int, last: bool) -> float:
        part, rows = self.sample(seeds, np.random.default_rng(seed))
        bound = Predictor(self.model, part, self.n_outputs, None)
        run = self.objective if self.shared is None else self.shared
        quiet = nullcontext() if self.shared is None or last else self.shared.no_sync()
        with quiet, seeded(seed, self.device), torch.enable_grad():
            y = self.y[torch.from_numpy(seeds).to(self.device)]
            loss = run(bound.whole, rows.to(self.device), y) * share
            (loss * self.n_processes).backward()  # DistributedDataParallel takes the mean.
        return loss.item()

    def _check_agreement(self, shape: tuple[int, ...]) -> None:
        """Raise in all processes if they differ, since they would wait for each other for ever."""
        settings = {name: getattr(self.config, name) for name in FitConfig.__dataclass_fields__}
        job = (settings | {"device": None}, shape, len(self.rows), int(self.rows.sum()))
        differs = torch.tensor(int(job != distributed.from_first(job)), device=self.device)
        if distributed.add_all(differs):
            raise ValueError(
                "The processes were given different data, splits or settings: "
                "run the same command on the same files in all of them."
            )

    def predict(self, rows: Tensor) -> Tensor:
        """Return the logits of `rows`. All processes get the first's, and so stop together."""
        for buffer in self.model.buffers():
            distributed.copy_first(buffer)
        return distributed.copy_first(self.predictor(rows))
