"""Running a task over many items, on this machine's cores or on a Dask cluster, with the same code."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from threadpoolctl import ThreadpoolController, threadpool_limits

from bayesmr.errors import FitError, InputError

if TYPE_CHECKING:
    from distributed import Client

type Scheduler = str | Client | None
"""A Dask client or its scheduler's address; None for this machine."""

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 60


def local_workers(workers: int | None = None) -> int:
    """``workers``; by default the cores that this process may use under any CPU quota, at most ``OMP_NUM_THREADS``."""
    if workers is not None:
        if workers < 1:
            raise InputError(f"The number of workers is {workers}; it must be at least 1.")
        return workers
    from loky import cpu_count

    cores = cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


@contextmanager
def connected(scheduler: Scheduler) -> Iterator["Client"]:
    """A Dask client for a scheduler's address or a cluster, closed afterwards. A client, or None, passes through."""
    if scheduler is None or hasattr(scheduler, "get_executor"):
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("Running on a cluster needs Dask. Install it: pip install 'bayesmr[cluster]'") from error
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}. Check its address.") from error
    with client:
        yield client


def parallel_map[Item, Result](
    task: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    scheduler: Scheduler = None,
    processes: bool = False,
) -> Iterator[tuple[int, Result]]:
    """Yield ``(position, task(item))`` for each item as it finishes. A task's exception is raised here.

    Tasks run on a Dask ``scheduler`` (an address or a client) if there is one, which reruns those of a worker that
    dies. Otherwise they run on ``workers`` threads or, with ``processes``, in fresh processes. Items are drawn
    only as workers come free.
    """
    if scheduler is None and local_workers(workers) == 1:
        libraries = ThreadpoolController()
        for position, item in enumerate(items):
            with libraries.limit(limits=1):
                result = task(item)
            yield position, result
        return
    waiting = enumerate(items)
    task = task if scheduler is None else partial(_on_one_thread, task)
    running: dict[Future[Result], int] = {}
    with _executor(workers, scheduler, processes) as (executor, capacity):
        try:
            while True:
                for position, item in islice(waiting, max(0, capacity() - len(running))):
                    running[executor.submit(task, item)] = position
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        finally:
            for future in running:
                future.cancel()


def in_order[Result](finished: Iterable[tuple[int, Result]]) -> Iterator[Result]:
    """The results of `parallel_map`, each as soon as those before it are there."""
    early, turn = {}, 0
    for position, result in finished:
        early[position] = result
        while turn in early:
            yield early.pop(turn)
            turn += 1


def _on_one_thread[Item, Result](task: Callable[[Item], Result], item: Item) -> Result:
    """BLAS rounds differently on more threads, so every task gets one wherever it runs."""
    threadpool_limits(1)
    return task(item)


@contextmanager
def _executor(
    workers: int | None, scheduler: Scheduler, processes: bool
) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """An executor, and a function that says how many tasks to keep in its hands."""
    count = local_workers(workers)
    if scheduler is not None:
        with connected(scheduler) as client:
            from distributed import KilledWorker

            try:
                yield client.get_executor(pure=False), lambda: 2 * max(1, sum(client.nthreads().values()))
            except KilledWorker as error:
                raise FitError("A task killed each worker that ran it. Give the workers more memory.") from error
    elif processes:
        try:
            with _process_pool(count) as pool:
                yield pool, lambda: count + 1
        except BrokenExecutor as error:
            raise FitError("A worker process died. If memory ran out, use fewer workers.") from error
    else:
        with threadpool_limits(1), ThreadPoolExecutor(count) as threads:
            yield threads, lambda: count + 1


@contextmanager
def _process_pool(count: int) -> Iterator[Executor]:
    """Unlike the standard library's, loky's workers don't run the user's script again. Orphans time out."""
    from loky import ProcessPoolExecutor

    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    with ProcessPoolExecutor(count, timeout=_IDLE_SECONDS, env=one_thread) as pool:
        try:
            with _children_deaf_to_ctrl_c():
                pool.submit(int)  # The first task starts every worker.
            yield pool
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """Ctrl-C reaches every process, and each would print a traceback. They inherit this thread's blocked signals."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Starting it unblocks signals.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
