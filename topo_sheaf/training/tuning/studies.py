"""Opening an Optuna study in memory, in a file or in a database."""

from __future__ import annotations

import json
import os
import random
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

try:
    import optuna
except ImportError as error:
    raise ImportError(
        "Tuning needs Optuna. In your clone of topo_sheaf, run: pip install -e '.[tune]'"
    ) from error
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from topo_sheaf.tasks.metrics import Metric
from topo_sheaf.training.config_files import changed_settings, upgraded
from topo_sheaf.training.tuning.spaces import Space

Storage = str | os.PathLike[str] | None

SETUP = "topo_sheaf"
# Workers that start together race to create the tables, and the loser tries again.
ATTEMPTS, PAUSE_SECONDS = 4, 0.5
_JOURNAL_START = b'{"op_code"'


@contextmanager
def open_study(
    storage: Storage, name: str, setup: dict[str, Any], metric: Metric, is_default_space: bool
) -> Iterator[tuple[optuna.Study, Space]]:
    """Create or join the study called `name`, unless it was begun with another `setup`.

    It comes with its search space: a study keeps its own if the default choices have changed.
    A failure of the database, here or in the block, becomes an OSError without the password.
    """
    with ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            study = optuna.create_study(
                storage=None if storage is None else _connect(os.fspath(storage), stack),
                pruner=optuna.pruners.MedianPruner(n_startup_trials=5, n_min_trials=3),
                study_name=name,
                direction="maximize" if metric.higher_is_better else "minimize",
                load_if_exists=True,
            )
            yield study, _agreed_space(study, json.loads(json.dumps(setup)), is_default_space)
            return
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            reason = _without_secrets(error, str(storage))
    # Outside the handler, so that no traceback holds the driver's own message.
    raise OSError(f"The storage failed: {reason}")


def _connect(storage: str, stack: ExitStack) -> BaseStorage:
    if not re.match(r"[A-Za-z][\w+]+:", storage):
        path = Path(storage).expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix not in (".db", ".sqlite", ".sqlite3"):
            return _journal(path)
        storage = URL.create("sqlite", database=str(path)).render_as_string()
    try:
        is_sqlite = make_url(storage).get_backend_name() == "sqlite"
    except ValueError:
        raise ArgumentError("Could not parse the port of the URL") from None
    options = {"connect_args": {"timeout": 60}} if is_sqlite else {"pool_pre_ping": True}
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            database = RDBStorage(storage, engine_kwargs=options)  # type: ignore[arg-type]
            break
        except ImportError as error:
            raise ImportError(f"Install the storage's driver: {error.__cause__}.") from None
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError):
            if not attempts_left:
                raise
            time.sleep(random.SystemRandom().uniform(0, PAUSE_SECONDS))
    stack.callback(database.engine.dispose)
    return database


def _journal(path: Path) -> JournalStorage:
    with path.open("a+b") as file:
        file.seek(0)
        if not _JOURNAL_START.startswith(file.read(len(_JOURNAL_START))):
            raise ValueError(
                f"{path} is not a journal of Optuna's, and a study would add to it: give a new "
                "file, or sqlite:///FILE if it is a database."
            )
    try:  # Optuna's default lock is a symbolic link, which a user of Windows may not make.
        return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))
    except (ValueError, KeyError) as error:
        raise ValueError(f"The journal {path} is damaged ({error}): give a new file.") from error


def _without_secrets(error: BaseException, url: str) -> str:
    """Give the first line of an error, less every piece of what may be the URL's password.

    A driver repeats pieces of a password whose special characters were not escaped.
    """
    if isinstance(error, optuna.exceptions.StorageInternalError):
        error = error.__cause__ or error
    text = str(error).strip().partition("\n")[0]
    login = re.search(r":/*[^:/]*:(.*)@", url)
    secrets = re.findall(r"(?i)(?:pass|pwd|token|secret)\w*=([^&;]+)", unquote(url))
    secrets += [login[1], unquote(login[1])] if login else []
    pieces = {piece for secret in secrets for piece in (secret, *re.split(r"[@:/?#]", secret))}
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        text = text.replace(piece, "***")
    return text


def stored_norm(study: optuna.Study) -> str:
    """Return the norm that `normalize_features` switches on, if the study has that setting."""
    return study.user_attrs[SETUP]["config"].get("feature_norm", "l1")


def _agreed_space(study: optuna.Study, setup: dict[str, Any], is_default_space: bool) -> Space:
    """Record the data, settings and space, or refuse to mix in scores that do not compare."""
    is_new = not study.get_trials(deepcopy=False)
    if is_new and SETUP not in study.user_attrs:
        study.set_user_attr(SETUP, setup)
    saved = study.user_attrs.get(SETUP)
    if saved is None:
        changes = ["trials that another program made"]
    elif saved.get("metric", setup["metric"]) != setup["metric"]:
        changes = [f"metric {saved['metric']!r}, not {setup['metric']!r}"]
    elif saved["fingerprint"] != setup["fingerprint"]:
        changes = [f"other data or another metric, from {saved['dataset']}"]
    else:
        changes = changed_settings(saved["config"], setup["config"])
        space, given = upgraded(saved["space"], stored_norm(study)), setup["space"]
        if not changes and (space.keys() == given.keys() if is_default_space else space == given):
            return space
    raise ValueError(
        f"The study {study.study_name!r} has {'; '.join(changes) or 'another search space'}. "
        "Repeat its command to resume it, or give this one another name with --study."
    )
