"""Gives a method that is written as a coroutine a blocking form too, and tells type checkers which is which."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from ._link import Link
from ._runtime import THREADS, Flow


class Blocking:
    """The mode of an object whose methods return their results."""


class Async:
    """The mode of an object whose methods are awaited."""


Mode = TypeVar("Mode", bound=Blocking | Async)
P = ParamSpec("P")
T = TypeVar("T")


class Modal(Generic[Mode]):
    def __init__(self, link: Link, is_blocking: bool) -> None:
        self._link, self._is_blocking = link, is_blocking


class _TwoForms:
    def __init__(self, awaited: Callable[..., Any], blocking: Callable[..., Any]) -> None:
        self._forms = awaited, functools.wraps(awaited)(blocking)

    def _bound(self, instance: Modal[Any] | None) -> Any:
        return self._forms[0] if instance is None else self._forms[instance._is_blocking].__get__(instance)


class dual(_TwoForms, Generic[P, T]):
    """For an `async def` method."""

    def __init__(self, method: Callable[Concatenate[Any, P], Flow[T]]) -> None:
        super().__init__(method, lambda *args, **kwargs: THREADS.finish(method(*args, **kwargs)))

    @overload
    def __get__(self, instance: Modal[Blocking], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: Modal[Async], owner: type) -> Callable[P, Flow[T]]: ...
    def __get__(self, instance: Modal[Any], owner: type) -> Any:
        return self._bound(instance)


class dual_context(_TwoForms, Generic[P, T]):
    """For a method that `asynccontextmanager` would take."""

    def __init__(self, method: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> None:
        awaited = asynccontextmanager(method)

        def blocking(*args: Any, **kwargs: Any) -> Iterator[T]:
            context = awaited(*args, **kwargs)
            entered = THREADS.finish(context.__aenter__())
            try:
                yield entered
            except BaseException as error:
                if not THREADS.finish(context.__aexit__(type(error), error, error.__traceback__)):
                    raise
            else:
                THREADS.finish(context.__aexit__(None, None, None))

        super().__init__(awaited, contextmanager(blocking))

    @overload
    def __get__(self, instance: Modal[Blocking], owner: type) -> Callable[P, AbstractContextManager[T, None]]: ...
    @overload
    def __get__(self, instance: Modal[Async], owner: type) -> Callable[P, AbstractAsyncContextManager[T, None]]: ...
    def __get__(self, instance: Modal[Any], owner: type) -> Any:
        return self._bound(instance)
