"""A queue's worker."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from .._link import Link
from .._modes import Modal, Mode
from ..arguments import Duration, Text, many, seconds
from ..commands import awaitable
from ..errors import Reject, Retry
from ..replies import Job
from .common import log
from .lease import Lease
from .pump import Pump


@dataclass(frozen=True, slots=True)
class RunningJob(Job):
    lease: Lease


class Worker(Pump[Mode, Job]):
    def __init__(
        self,
        link: Link,
        is_blocking: bool,
        queues: list[Text],
        handle: Callable[[RunningJob], object],
        concurrency: int,
        lease: Duration,
        grace: Duration,
    ) -> None:
        super().__init__(link, is_blocking, handle, concurrency, seconds("lease", lease), grace)
        self._calls, self._queues, self._lease = awaitable(link), queues, lease

    async def _fetch(self, count: int, finished: list[Job], wait: float) -> list[Job]:
        if len(self._queues) == 1:
            tokens = [job.token for job in finished]
            return await self._calls.queue_pop(self._queues[0], lease=self._lease, count=count, wait=wait, ack=tokens)
        await self._ack(finished)
        return await self._calls.queue_pop_any(self._queues, lease=self._lease, count=count, wait=wait)

    async def _ack(self, finished: list[Job]) -> None:
        for queue in {job.queue for job in finished}:
            await self._calls.queue_ack(queue, [job.token for job in finished if job.queue == queue])

    def _extend(self, item: Job) -> Awaitable[bool]:
        return self._calls.extend(item.queue, item.token, self._lease)

    def _name(self, item: Job) -> str:
        return f"job {item.id!r} of {item.queue!r}"

    def _for_handler(self, item: Job, lease: Lease) -> RunningJob:
        return RunningJob(item.queue, item.id, item.payload, item.token, item.attempt, lease)

    async def _fail(self, item: Job, error: BaseException) -> None:
        if not isinstance(error, Retry | Reject):
            log.error("Attempt %d at %s failed", item.attempt, self._name(item), exc_info=error)
        await self._calls.release(
            item.queue,
            item.token,
            final=isinstance(error, Reject),
            retry_after=error.after if isinstance(error, Retry) else None,
            reason=f"{type(error).__name__}: {error}"[:1024].encode(errors="replace"),
        )

    async def _give_back(self, item: Job) -> None:
        await self._calls.release(item.queue, item.token, untried=True)


class Workers(Modal[Mode]):
    def worker(
        self,
        queue: Text | Iterable[Text],
        handle: Callable[[RunningJob], object],
        *,
        concurrency: int = 1,
        lease: Duration = 60,
        grace: Duration = 25,
    ) -> Worker[Mode]:
        """Call `run` on it. A job is done when `handle` returns, and is retried if it raises.

        Of several queues, the first that has a job goes first. `lease` is renewed while a job runs.
        """
        return Worker(self._link, self._is_blocking, many(queue), handle, concurrency, lease, grace)
