"""`longpole.span` as a decorator."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType
from typing import Any

from longpole._markers import HAS_RECORDER, Span
from longpole.record.markers import is_being_compiled


def _span(name: str, json: bytes | None) -> AbstractContextManager[None]:
    return nullcontext() if is_being_compiled() else Span(name, json)


def _wrapper(function: Callable[..., Any], name: str, json: bytes | None) -> Callable[..., Any]:
    """It is of the function's own sort, so that the span lasts until the work is done."""

    def call(*args: Any, **keywords: Any) -> Any:
        with _span(name, json):
            return function(*args, **keywords)

    async def wait(*args: Any, **keywords: Any) -> Any:
        with _span(name, json):
            return await function(*args, **keywords)

    def generate(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        with _span(name, json):
            return (yield from function(*args, **keywords))

    async def generate_async(*args: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        with _span(name, json):
            inner = function(*args, **keywords)
            step = inner.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    step = inner.athrow(error)

    if inspect.iscoroutinefunction(function):
        return wait
    if inspect.isasyncgenfunction(function):
        return generate_async
    return generate if inspect.isgeneratorfunction(function) else call


def decorate(function: Any, name: str, json: bytes | None) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__, name, json))
    if not callable(function):
        raise TypeError(f"a span decorates a function, not {type(function).__name__}")
    # Other callables are always wrapped, so that recording does not change their type.
    if not HAS_RECORDER and isinstance(function, FunctionType):
        return function
    wrapper = _wrapper(function, name, json)
    # torch.compile allows only a few variants of one code object.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.wraps(function)(wrapper)
