import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from service.core.run import Run


def test_a_busy_pool_keeps_nothing_of_a_finished_map(monkeypatch):
    is_over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(Run, "pool", pool)
        monkeypatch.setattr(Run, "threads", 2)
        pool.submit(is_over.wait)
        used, item = np.ones(3), np.ones(3)
        results = Run().map(used.__add__, [item, item])
        references = list(map(weakref.ref, [used, item, *results]))
        del used, item, results
        alive = [each() is not None for each in references]
        is_over.set()
    assert not any(alive)


def test_a_failure_in_another_thread_keeps_nothing_for_the_collector(monkeypatch):
    caller = threading.current_thread()
    both_at_work = threading.Barrier(2)

    def work(_):
        both_at_work.wait(10)
        if threading.current_thread() is not caller:
            raise LookupError

    items = [np.ones(3), np.ones(3)]
    reference = weakref.ref(items[0])
    gc.disable()
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(LookupError):
            monkeypatch.setattr(Run, "pool", pool)
            monkeypatch.setattr(Run, "threads", 2)
            Run().map(work, items)
        del items
        assert reference() is None
    finally:
        gc.enable()
