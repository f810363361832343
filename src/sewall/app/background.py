"""Background execution of library calls, so that reading a draft's files does not block the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# One thread, because the read restriction and Matplotlib's settings are process-wide.
LIBRARY_EXECUTOR = ThreadPoolExecutor(1)


async def run_in_background[Outcome](function: Callable[[], Outcome]) -> Outcome:
    """Run ``function`` on the library thread, and await its result."""
    return await asyncio.wrap_future(LIBRARY_EXECUTOR.submit(function))
