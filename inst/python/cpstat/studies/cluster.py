"""Send joblib's loops to a Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib import ParallelBackendBase, parallel_config
from joblib.parallel import AutoBatchingMixin, SequentialBackend

_SECONDS_FOR_FIRST_WORKER = 60


class _Backend(AutoBatchingMixin, ParallelBackendBase):
    """Every task carries its own data, so the scheduler can run it again on any worker.

    joblib's own Dask backend scatters the data, which are then lost with the worker that has them.
    """

    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        self._pending: set[Any] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        # Given 1, joblib would do the work here, and not on a cluster's only worker.
        return 1 if n_jobs == 1 else max(2, sum(self._client.nthreads().values()))

    def get_nested_backend(self) -> tuple[Any, None]:
        # joblib wants an instance here, and has no documented name for this backend's class.
        return SequentialBackend(nesting_level=1), None

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        future = self._client.submit(func, pure=False)
        self._pending.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        self._pending.discard(out)
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if self._client.status == "running":
            self._client.cancel(list(self._pending))


@contextmanager
def on_cluster(scheduler: Any) -> Iterator[None]:
    """Within it, refits run on the Dask cluster at an address, or behind a ``Client``.

    With None, nothing changes. A loop that was given ``n_jobs=1`` stays on this machine.
    """
    if scheduler is None:
        yield
        return
    try:
        import dask
        import distributed
    except ImportError as error:
        raise ImportError(
            'A scheduler needs Dask. In the cpstat checkout, run: pip install ".[dask]"'
        ) from error
    with ExitStack() as stack:
        # Dask's advice on large tasks is to scatter, which the backend avoids on purpose.
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"})
        )
        client = scheduler
        try:
            if not isinstance(scheduler, distributed.Client):
                client = distributed.Client(scheduler, set_as_default=False)
                # Closing after a lost scheduler logs a traceback that the error below replaces.
                log = logging.getLogger("distributed.client")
                stack.callback(log.setLevel, log.level)
                stack.callback(client.close)
                stack.callback(log.setLevel, logging.CRITICAL)
            client.wait_for_workers(1, timeout=_SECONDS_FOR_FIRST_WORKER)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"No Dask worker answers through {scheduler} ({error}). Start `dask scheduler` "
                "and `dask worker ADDRESS`, and give the address that the scheduler prints."
            ) from error
        stack.enter_context(parallel_config(backend=_Backend(client)))
        try:
            yield
        except distributed.KilledWorker as error:
            raise ConnectionError(
                "One fit killed every worker that tried it. Check that the workers have enough "
                "memory, and this version of cpstat."
            ) from error
        except CancelledError as error:
            raise ConnectionError(
                "The scheduler was lost, or it cancelled the fits. Check that it is up, and run "
                "this again."
            ) from error
