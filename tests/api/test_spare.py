import asyncio

import numpy as np

from service.api import spare
from service.api.spare import Spare


def address(memory):
    return np.frombuffer(memory, np.uint8).ctypes.data


def test_memory_is_lent_again_only_once_its_last_view_is_gone():
    async def lend():
        kept = Spare(1000)
        first = kept.take(800)
        view = np.frombuffer(first[16:], np.float64).reshape(-1, 2)[3:]
        view[:] = 7
        del first
        second = kept.take(800)
        second[:] = bytes(800)
        assert (view == 7).all()

        place = address(second)
        del second
        others = [np.empty(800, np.uint8) for _ in range(9)]  # would get it, had it been freed
        third = kept.take(600)
        assert (address(third), len(third)) == (place, 600)
        assert place not in map(address, others)

    asyncio.run(lend())


def test_nothing_is_kept_past_the_limit_or_for_long(monkeypatch):
    async def lend():
        kept = Spare(1000)
        kept.take(1001)
        assert kept._kept is None
        kept.take(1000)
        assert kept._kept is not None
        await asyncio.sleep(0.02)
        assert kept._kept is None

    monkeypatch.setattr(spare, "KEEP_SECONDS", 0.001)
    asyncio.run(lend())
