"""Gathering small writes."""

import asyncio

from service.api.batches import Batch


def test_pieces_go_whole_and_in_order_by_the_end_of_the_turn():
    sent = []

    async def write():
        batch = Batch(sent.append, most_bytes=4)
        for piece in (b"a", b"bc", b"de", b"too long", b"f", b"", b"g"):
            batch.write(piece)
        assert sent == [b"abc", b"de", b"too long"]
        await asyncio.sleep(0)
        assert sent[3:] == [b"fg"]

    asyncio.run(write())
