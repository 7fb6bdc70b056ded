"""Scores, in percent, from logits of shape (n, n_classes) and class numbers of shape (n,)."""

from torch import Tensor


def accuracy(logits: Tensor, y: Tensor) -> float:
    """The share of nodes whose largest logit is their class's."""
    return 100 * int((logits.argmax(1) == y).sum()) / len(y)


def balanced_accuracy(logits: Tensor, y: Tensor) -> float:
    """The mean recall of the classes that occur in `y`."""
    sizes = y.bincount()
    hits = y[logits.argmax(1) == y].bincount(minlength=len(sizes))
    return 100 * float((hits.cpu().double() / sizes.cpu()).nanmean())


def roc_auc(logits: Tensor, y: Tensor) -> float:
    """The chance that a node of class 1 is ranked above a node of class 0."""
    from sklearn.metrics import roc_auc_score

    # The margin ranks as the probability does, and keeps confident nodes apart.
    margin = (logits[:, 1] - logits[:, 0]).cpu().double()
    return 100 * float(roc_auc_score(y.cpu().numpy(), margin.numpy()))


SCORES = {"accuracy": accuracy, "balanced_accuracy": balanced_accuracy, "roc_auc": roc_auc}
