"""Plays runs on a Dask cluster, whose workers need not share a disk with this machine."""

from __future__ import annotations

import uuid
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import ClassVar, cast

import cloudpickle
import torch
from threadpoolctl import ThreadpoolController, threadpool_limits

from scenarios.run.engines import packed
from scenarios.run.playing import Step
from scenarios.run.worker import Task, Worker
from scenarios.spec.builder import Source
from scenarios.spec.errors import at

try:
    import distributed
except ImportError as cause:
    raise ImportError(
        'a cluster needs Dask, the "dask" extra: pip install "dask[distributed]"'
    ) from cause

#: The scheduler changes its list of plug-ins before it tells the workers. So the death of a worker
#: just then does no harm: the one that takes its place is set up from that list.
_WORKER_MAY_DIE = suppress(distributed.comm.CommClosedError)


class Cluster:
    """Each data set is a worker plug-in, so a worker gets it once, even if it joins late."""

    def __init__(self, cluster: object, threads: int) -> None:
        if isinstance(cluster, str):  # A client with a malformed address takes a minute to close.
            with at(f"cluster {cluster!r}"):
                distributed.comm.get_address_host_port(cluster)
        self._borrowed = isinstance(cluster, distributed.Client)
        connect = partial(distributed.Client, set_as_default=False)
        self._client = cluster if isinstance(cluster, distributed.Client) else connect(cluster)
        self._executor = self._client.get_executor(pure=False)
        self._threads, self._prefix = threads, f"gamekit-{uuid.uuid4().hex}-"
        #: The steps in flight, by the name of their data.
        self._users: dict[str, list[Future[list[Step]]]] = {}

    @property
    def slots(self) -> int:
        # Twice the threads, so that no worker waits for its next step to arrive.
        return 2 * max(1, sum(self._client.nthreads().values()))

    def submit(self, task: Task, source: Source) -> Future[list[Step]]:
        name = self._prefix + task.source
        for other, futures in list(self._users.items()):
            # Runs come in the order of their data, so only an unfinished one needs it again.
            self._users[other] = [future for future in futures if not future.done()]
            if name not in self._users and not self._users[other]:
                self._release(other)
        if name not in self._users:
            self._users[name] = []
            with _WORKER_MAY_DIE:
                self._client.register_plugin(_Data(packed(source), self._threads), name=name)
        self._users[name].append(self._executor.submit(_perform, name, packed(task)))
        return self._users[name][-1]

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        for name in list(self._users):
            self._release(name)
        if not self._borrowed:
            self._client.close()

    def _release(self, name: str) -> None:
        del self._users[name]
        with _WORKER_MAY_DIE:
            self._client.unregister_worker_plugin(name)


class _Data(distributed.WorkerPlugin):
    """A data set on a worker, which may be borrowed and so must get its thread limits back.

    BLAS has one limit for the process, which is held while any data set is there. OpenMP and MKL
    have one for each thread, which is held for a step.
    """

    _present: ClassVar[set[_Data]] = set()
    _limits: ClassVar[ExitStack] = ExitStack()

    def __init__(self, source: bytes, threads: int) -> None:
        self.source, self.threads = source, threads

    def setup(self, worker: distributed.Worker) -> None:
        self._worker = Worker(cloudpickle.loads(self.source))
        del self.source
        # A new thread would report what a step beside it had set, so torch is asked here.
        self._torch_threads = torch.get_num_threads()
        self._limits.enter_context(threadpool_limits(self.threads, "blas"))
        self._present.add(self)

    def teardown(self, worker: distributed.Worker) -> None:
        self._present.discard(self)
        if not self._present:
            self._limits.close()

    def perform(self, task: Task) -> list[Step]:
        with (
            ThreadpoolController().select(internal_api=["openmp", "mkl"]).limit(limits=self.threads)
        ):
            torch.get_num_threads()  # Or a new thread's first product would undo the next line.
            torch.set_num_threads(self.threads)
            try:
                return self._worker.perform(task)
            finally:
                torch.set_num_threads(self._torch_threads)


def _perform(name: str, task: bytes) -> list[Step]:
    return cast(_Data, distributed.get_worker().plugins[name]).perform(cloudpickle.loads(task))
