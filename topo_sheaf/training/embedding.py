"""The last hidden features of a trained model."""

from typing import Any

from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.nn.ranks import key, lift_features
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.targets.predictions import Embeddings
from topo_sheaf.training.steps import Predictor


def embeddings(
    model: Any, examples: Examples, rank: int | None, node_id: str, chunk_size: int | None
) -> Embeddings:
    """Embed the cells of `rank` or, without one, the examples as the model's head reads them.

    If the head gives none, the lowest rank that has features is embedded. A rank on which the
    model has no features gets the mean of the features of each cell's nodes.
    """
    if not hasattr(model, "embed"):
        raise ValueError(
            f"{type(model).__name__} has no embeddings: give it a method embed(x_0, cx)."
        )
    bound, cx = Predictor(model, examples, None, chunk_size), examples.complex
    if rank is None and hasattr(getattr(model, "head", None), "embed"):
        values = bound(None, lambda part: model.head.embed(_hidden(part), part.cx, *part.extra))
        return Embeddings(examples.ids, values.cpu(), examples.id_names(node_id))
    if rank is None and hasattr(model, "embed_examples"):
        values = bound(None, lambda part: model.embed_examples(*part.inputs))
        return Embeddings(examples.ids, values.cpu(), examples.id_names(node_id))
    if examples.features.ndim > 2:
        raise ValueError(f"This run embeds each {examples.kind} as a whole: leave out the rank.")

    ranks = getattr(model, "ranks", (0,))
    rank = min(ranks) if rank is None else rank
    check_count("rank", rank, least=0)
    if rank > cx.max_rank or (rank not in ranks and 0 not in ranks):
        raise ValueError(
            f"There are no embeddings of rank {rank}: the complex has shape {cx.shape}, and the "
            f"model has features on the ranks {list(ranks)}. Choose another rank."
        )
    with bound.evaluating():
        features = _hidden(bound)
        if rank not in ranks:
            features = lift_features(features[key(0)], cx.skeleton(rank), signed=False)
    ids, names = examples.cell_ids(rank, node_id)
    return Embeddings(ids, features[key(rank)].cpu(), names)


def _hidden(bound: Predictor) -> dict[str, Tensor]:
    return bound.model.embed(bound.inputs[0], bound.cx)  # type: ignore[operator]
