from collections.abc import Iterable
from typing import Any, Literal, cast

from .._modes import Modal, Mode, dual
from ..arguments import Duration, Text, Word, counted, duration, durations, flags, many, options, raw
from ..replies import DeadLetter, Job, JobInfo, QueuePage, described, text, text_or_none


def _jobs(queue: Text, reply: Any) -> list[Job]:
    name = text(raw(queue))
    return [Job(name, text(id), payload, text(token), attempt) for id, payload, token, attempt in reply]


class QueueCommands(Modal[Mode]):
    @dual
    async def queue_push(
        self,
        key: Text,
        payload: Text,
        *,
        priority: int | None = None,
        delay: Duration | None = None,
        id: Text | None = None,
        tries: int | None = None,
        backoff: Duration | None = None,
        maxlen: int | None = None,
        group: Text | None = None,
        sequence: Text | None = None,
        replace: bool = False,
    ) -> str | None:
        """Returns the job's id, or None if a job with that `id` is queued already."""
        words = ["PATTERN.QUEUEPUSH", key, payload, *durations(DELAY=delay, BACKOFF=backoff), *flags(REPLACE=replace)]
        words += options(PRIORITY=priority, ID=id, TRIES=tries, MAXLEN=maxlen, GROUP=group, SEQUENCE=sequence)
        return text_or_none(await (self._link.send_once(key, *words) if id is None else self._link.send(*words)))

    @dual
    async def queue_push_many(
        self,
        key: Text,
        payloads: Iterable[Text],
        *,
        priority: int | None = None,
        delay: Duration | None = None,
        tries: int | None = None,
        backoff: Duration | None = None,
        maxlen: int | None = None,
        group: Text | None = None,
        sequence: Text | None = None,
    ) -> list[str]:
        if not (jobs := many(payloads)):
            return []
        words = ["PATTERN.QUEUEPUSHMANY", key, len(jobs), *jobs, *durations(DELAY=delay, BACKOFF=backoff)]
        words += options(PRIORITY=priority, TRIES=tries, MAXLEN=maxlen, GROUP=group, SEQUENCE=sequence)
        return [text(id) for id in await self._link.send_once(key, *words)]

    @dual
    async def queue_pop(
        self,
        key: Text,
        *,
        lease: Duration | None = None,
        count: int | None = None,
        wait: Duration = 0,
        ack: Iterable[Text] = (),
    ) -> list[Job]:
        words = ["PATTERN.QUEUEPOP", key, *durations(LEASE=lease), *options(COUNT=count), *counted("ACK", ack)]
        return _jobs(key, await self._link.send_waiting(key, words, wait, bool))

    @dual
    async def queue_pop_any(
        self, keys: Iterable[Text], *, lease: Duration | None = None, count: int | None = None, wait: Duration = 0
    ) -> list[Job]:
        """Jobs from the first of the queues that has one."""
        if not (names := many(keys)):
            raise ValueError("a pop needs at least one queue")
        words = ["PATTERN.QUEUEPOPANY", len(names), *names, *durations(LEASE=lease), *options(COUNT=count)]
        reply = await self._link.send_waiting(names[0], words, wait, bool, tuple(names))
        return _jobs(*reply) if reply else []

    @dual
    async def queue_ack(self, key: Text, tokens: Text | Iterable[Text]) -> int:
        """Returns how many jobs this finished."""
        listed = many(tokens)
        return int(await self._link.send("PATTERN.QUEUEACK", key, *listed)) if listed else 0

    @dual
    async def queue_dead(
        self, key: Text, action: Literal["list", "retry", "purge"], *, count: int | None = None
    ) -> list[DeadLetter]:
        reply = await self._link.send_once(key, "PATTERN.QUEUEDEAD", key, action, *options(COUNT=count))
        return [DeadLetter(text(id), payload, attempts) for id, payload, attempts in reply]

    @dual
    async def queue_job(self, key: Text, id: Text) -> JobInfo | None:
        reply = await self._link.send("PATTERN.QUEUEJOB", key, id)
        return cast(JobInfo, described(reply)) if reply else None

    @dual
    async def queue_list(
        self,
        key: Text,
        state: Literal["ready", "delayed", "leased", "dead", "repeats"],
        *,
        count: int | None = None,
        cursor: Text | None = None,
    ) -> QueuePage:
        following, items = await self._link.send("PATTERN.QUEUELIST", key, state, *options(COUNT=count, CURSOR=cursor))
        return QueuePage(text_or_none(following), [described(item) for item in items])

    @dual
    async def queue_edit(
        self, key: Text, id: Text, *, delay: Duration | None = None, priority: int | None = None
    ) -> bool:
        words = durations(DELAY=delay) + options(PRIORITY=priority)
        return bool(await self._link.send("PATTERN.QUEUEEDIT", key, id, *words))

    @dual
    async def queue_cancel(self, key: Text, ids: Text | Iterable[Text]) -> int:
        listed = many(ids)
        return int(await self._link.send("PATTERN.QUEUECANCEL", key, *listed)) if listed else 0

    @dual
    async def queue_repeat(
        self,
        key: Text,
        id: Text,
        payload: Text,
        *,
        every: Duration | None = None,
        cron: str | None = None,
        zone: str | None = None,
        priority: int | None = None,
        tries: int | None = None,
        backoff: Duration | None = None,
        group: Text | None = None,
    ) -> int:
        """Creates or changes a schedule, by `every` or `cron`. Returns the milliseconds until its next run."""
        words = durations(EVERY=every) + options(CRON=cron, ZONE=zone, PRIORITY=priority, TRIES=tries, GROUP=group)
        return int(await self._link.send("PATTERN.QUEUEREPEAT", key, id, payload, *words, *durations(BACKOFF=backoff)))

    @dual
    async def queue_config(
        self,
        key: Text,
        *,
        paused: bool | None = None,
        concurrency: int | None = None,
        group_concurrency: int | None = None,
        rate: tuple[int, Duration] | None = None,
    ) -> None:
        """Changes only what is given. A bound of 0 removes it."""
        words: list[Word] = options(CONCURRENCY=concurrency, GROUPCONCURRENCY=group_concurrency)
        if paused is not None:
            words += ["PAUSED", "YES" if paused else "NO"]
        if rate is not None:
            words += ["RATE", rate[0], duration(rate[1])]
        await self._link.send("PATTERN.QUEUECONFIG", key, *words)
