"""Under `--threads`, records what passes through Python's queues and futures.

Their locks show a hand-off only if the taker had to wait, and a what-if needs the others too.
"""

import ctypes
import functools
from collections.abc import Callable
from concurrent.futures import Future
from queue import Queue
from typing import Any

_MOST_ROOM = 2**31


def follow() -> None:
    # Unlike CDLL, this keeps the interpreter's lock, and so the threads' order.
    recorder = ctypes.PyDLL(None)
    open_channel = recorder["longpole_threads_init_semaphore"]
    send, receive = recorder["longpole_threads_send"], recorder["longpole_threads_receive"]
    open_channel.argtypes, open_channel.restype = (ctypes.c_void_p, ctypes.c_uint), None
    for function in (send, receive):
        function.argtypes, function.restype = (ctypes.c_char_p, ctypes.c_void_p), None

    init, put, get = Queue._init, Queue._put, Queue._get
    set_result, result = Future.set_result, Future.result

    # Items go one way, on the channel of the queue's address, and room comes back on the next.
    def init_queue(self: Queue[Any], maxsize: int) -> None:
        init(self, maxsize)
        open_channel(id(self), 0)
        if isinstance(maxsize, int) and 0 < maxsize < _MOST_ROOM:
            open_channel(id(self) + 1, maxsize)

    def put_item(self: Queue[Any], item: Any) -> None:
        put(self, item)
        if self.maxsize > 0:
            receive(b"Queue.put", id(self) + 1)
        send(b"Queue.put", id(self))

    def get_item(self: Queue[Any]) -> Any:
        receive(b"Queue.get", id(self))
        if self.maxsize > 0:
            send(b"Queue.get", id(self) + 1)
        return get(self)

    def give_result(self: Future[Any], result: Any) -> None:
        open_channel(id(self), 0)
        send(b"Future.set_result", id(self))
        set_result(self, result)

    def take_result(self: Future[Any], timeout: float | None = None) -> Any:
        try:
            value = result(self, timeout)
            receive(b"Future.result", id(self))
            return value
        finally:
            # An exception's traceback must not keep the future that holds it alive.
            del self

    wrappers: list[tuple[type, str, Callable[..., Any]]] = [
        (Queue, "_init", init_queue),
        (Queue, "_put", put_item),
        (Queue, "_get", get_item),
        (Future, "set_result", give_result),
        (Future, "result", take_result),
    ]
    for owner, name, wrapper in wrappers:
        setattr(owner, name, functools.wraps(getattr(owner, name))(wrapper))
