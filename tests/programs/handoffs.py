"""Hand-offs between Python's threads, one scene after another, each in a range of its name."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import longpole


def work(name, ms):
    with longpole.span(name):
        time.sleep(ms / 1000)


def until(condition):
    """Unlike what is under test, this leaves no record."""
    while not condition():
        time.sleep(0.001)


def started(target, *arguments):
    thread = threading.Thread(target=target, args=arguments)
    thread.start()
    return thread


def pool():
    executor = ThreadPoolExecutor(1)
    executor.submit(int).result()
    time.sleep(0.02)
    executor.submit(work, "pool job", 60).result()
    work("after pool", 5)
    executor.shutdown(wait=False)


def finished_thread():
    threads = threading.active_count()
    thread = started(work, "thread job", 5)
    until(lambda: threading.active_count() <= threads)
    work("beside thread", 60)
    thread.join()


def finished_future():
    with ThreadPoolExecutor(1) as executor, longpole.span("future"):
        future = executor.submit(work, "future job", 5)
        until(future.done)
        future.result()


def backlog():
    def fill():
        for item in range(3):
            work("item", 2)
            ready.put(item)

    ready = Queue(maxsize=5)
    started(fill)
    until(lambda: ready.qsize() == 3)
    assert [ready.get() for _ in range(3)] == [0, 1, 2]


def interpreter_lock():
    def count():
        own = threading.Lock()
        for _ in range(100_000):
            with own:
                pass

    for thread in [started(count) for _ in range(3)]:
        thread.join()


for scene in (finished_thread, pool, finished_future, backlog, interpreter_lock):
    with longpole.span(scene.__name__):
        scene()
