"""Running one trial of a study, and reading back those that have run."""

import time

import optuna
import torch
from optuna.trial import TrialState

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.training.config import Config
from topo_sheaf.training.config_files import upgraded
from topo_sheaf.training.experiment import fit_split, prepare
from topo_sheaf.training.fitting import Epoch, score_part
from topo_sheaf.training.memory import check_memory
from topo_sheaf.training.runtime import derive_seed
from topo_sheaf.training.tuning.results import Trial
from topo_sheaf.training.tuning.spaces import Space, draw
from topo_sheaf.training.tuning.studies import stored_norm

_CHECKS = 8  # The steps that one split takes among the pruner's.
# Settings that do not go together, a diverging loss, and lack of memory (RuntimeError in torch).
_TRIAL_ERRORS = (ValueError, FloatingPointError, MemoryError, RuntimeError)
_OUTCOMES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned"}


class _OutOfTime(Exception):
    """The search's time is spent."""


def read_trials(study: optuna.Study) -> tuple[Trial, ...]:
    """Return the trials of every worker, in order."""
    norm = stored_norm(study)

    def read(record: optuna.trial.FrozenTrial) -> Trial:
        notes = record.user_attrs
        outcome = "failed" if "error" in notes else _OUTCOMES.get(record.state, "unfinished")
        score = record.value if outcome == "complete" else None
        settings = upgraded(notes.get("settings", {}), norm)
        return Trial(
            record.number, outcome, score, settings, notes.get("error"), notes.get("tally")
        )

    return tuple(map(read, study.get_trials(deepcopy=False)))


def run_trial(
    study: optuna.Study, dataset: Dataset, base: Config, space: Space, n_splits: int, limit: float
) -> int:
    """Draw settings, train with them until the time `limit`, and return the trial's number."""
    trial = study.ask()
    # Seeded by the trial, so that workers differ and a resumed study goes on as it would have.
    seed = derive_seed(base.seed, trial.number)
    study.sampler = optuna.samplers.TPESampler(seed=seed, multivariate=False)
    score, state = None, TrialState.FAIL
    try:
        config, start = draw(trial, space, base) if trial.number else base, base.to_dict()
        drawn = {k: v for k, v in config.to_dict().items() if k in trial.params or v != start[k]}
        trial.set_user_attr("settings", drawn)
        score = _validation_score(trial, dataset, config, n_splits, limit)
        state = TrialState.COMPLETE
    except optuna.TrialPruned:
        state = TrialState.PRUNED
    except _OutOfTime:
        pass
    except _TRIAL_ERRORS as error:
        trial.set_user_attr("error", str(error).partition("\n")[0] or type(error).__name__)
    finally:
        study.tell(trial, score, state)
    return trial.number


def _validation_score(
    trial: optuna.Trial, dataset: Dataset, config: Config, n_splits: int, deadline: float
) -> float:
    """Train on the first `n_splits` splits, and return the mean validation score.

    The pruner is asked after a tenth of the epochs, each time that number doubles, and after each
    split. It sees the part of the mean earned so far, which builds up from step to step.
    """
    dataset = prepare(dataset, config)
    task, merit = dataset.task, dataset.task.target.metric.merit
    check_memory(task, config)
    first = max(10, config.epochs // 10)
    checks = {first << step: step for step in range(_CHECKS - 1)}
    scores: list[float] = []
    best, tallies = 0.0, []

    def check(step: int) -> None:
        trial.report((sum(scores) + best) / n_splits, len(scores) * _CHECKS + step)
        if trial.should_prune():
            raise optuna.TrialPruned

    def watch(epoch: Epoch) -> None:
        nonlocal best
        best = max(best, epoch.val_score, key=merit) if epoch.number > 1 else epoch.val_score
        if time.monotonic() > deadline:
            raise _OutOfTime
        if epoch.number in checks:
            check(checks[epoch.number])

    for index in range(n_splits):
        model, history = fit_split(dataset, config, index, watch)
        best = history.best.val_score
        if index < n_splits - 1:
            check(_CHECKS - 1)
        scores.append(best)
        tallies.append(score_part(model, task, task.splits[index], "val", config.chunk_size)[1])
    trial.set_user_attr("tally", torch.stack(tallies).sum(0).tolist())
    return sum(scores) / n_splits
