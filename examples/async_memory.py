"""Serve two users at once from one store: python examples/async_memory.py"""

import asyncio

from lossless_memory import AsyncMemory


async def serve(memory: AsyncMemory, user: str, said: str) -> str:
    own = memory.scope(user)
    await own.conversation("chat").append({"role": "user", "content": said})
    hits = await own.recall("Which city did they move to?")
    return f"{user}: {hits[0].text}"


async def main() -> None:
    async with AsyncMemory.open("memory://") as memory:
        answers = await asyncio.gather(
            serve(memory, "ann", "I moved to Lisbon in May."),
            serve(memory, "bob", "I moved to Oslo last year."),
        )
    print(*answers, sep="\n")


asyncio.run(main())
