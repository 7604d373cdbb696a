"""A second thread for large jobs. NumPy lets go of the interpreter while it works on long arrays."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

WORTH_A_THREAD = 50_000  # rows


def together(*jobs: Callable[[], Any], size: int) -> list[Any]:
    if size < WORTH_A_THREAD:
        return [job() for job in jobs]
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda job: job(), jobs))
