"""Running independent trainings one after another, or side by side in worker processes."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any, TypeVar

import torch

from topo_sheaf.training.fitting import Callback, Epoch
from topo_sheaf.training.progress import REDRAW_SECONDS
from topo_sheaf.training.runtime import threads

T = TypeVar("T")
Job = Callable[[Callback], T]
Watcher = Callable[[int, int], None]

# In a worker: any inherited tasks, the epoch that each has reached, and the flag that ends them.
_shared: dict[str, Any] = {}


def run_tasks(
    tasks: Sequence[Job[T]],
    jobs: int,
    n_threads: int,
    watch: Watcher,
    callback: Callback | None = None,
) -> Generator[tuple[int, T], None, None]:
    """Yield each task's position and result as it ends. Closing the generator stops the rest.

    Parameters
    ----------
    tasks : sequence of callables
        Each trains a model, and calls its argument with every `Epoch`.
    jobs : int
        How many run at once. With 1, they run in this process.
    n_threads : int
        Torch's threads for each task.
    watch : callable
        Called in this process with the position of a running task and the epoch it has reached.
    callback : callable, optional
        Called with every `Epoch`, if the tasks run in this process.
    """
    if jobs > 1:
        yield from _side_by_side(tasks, jobs, n_threads, watch)
        return

    def report(position: int, epoch: Epoch) -> None:
        watch(position, epoch.number)
        if callback is not None:
            callback(epoch)

    for position, task in enumerate(tasks):
        with threads(n_threads):
            result = task(partial(report, position))
        yield position, result


def _side_by_side(
    tasks: Sequence[Job[T]], jobs: int, n_threads: int, watch: Watcher
) -> Generator[tuple[int, T], None, None]:
    # A fork saves importing torch again, but inherits neither OpenMP's threads nor those that
    # autograd keeps for an accelerator.
    can_fork = sys.platform == "linux" and n_threads == 1 and not torch.accelerator.is_available()
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    reached, stop = context.RawArray("q", len(tasks)), context.RawValue("b", False)
    started = context.RawValue("b", False)
    # A spawned worker gets its tasks later: were they sent as it starts, its death would block us.
    shared = {"tasks": tasks if can_fork else None, "reached": reached, "stop": stop}
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (shared, started, n_threads))
    try:
        running = {
            pool.submit(_work, position, None if can_fork else task): position
            for position, task in enumerate(tasks)
        }
        while running:
            for future in wait(running, REDRAW_SECONDS, FIRST_COMPLETED).done:
                yield running.pop(future), pickle.loads(future.result())
            for position in running.values():
                if reached[position]:
                    watch(position, reached[position])
    except BrokenProcessPool as error:
        if not started.value:
            raise ChildProcessError(
                "The worker processes could not start. Each imports your script again, so put "
                "the call under `if __name__ == '__main__':`, or train with jobs=1."
            ) from error
        raise ChildProcessError(
            "A worker process died, perhaps for lack of memory. Try again with fewer jobs."
        ) from error
    finally:
        stop.value = True
        pool.shutdown(cancel_futures=True)


def _start_worker(shared: dict[str, Any], started: Any, n_threads: int) -> None:
    started.value = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    torch.set_num_threads(n_threads)
    _shared.update(shared)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(position: int, task: Job[T] | None) -> bytes:
    def report(epoch: Epoch) -> None:
        if _shared["stop"].value:
            raise CancelledError
        _shared["reached"][position] = epoch.number

    # As bytes: torch would send each tensor as shared memory that holds a file descriptor open.
    return pickle.dumps((task or _shared["tasks"][position])(report))
