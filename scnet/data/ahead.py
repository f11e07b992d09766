"""Work done in a pool, a bounded distance ahead of whoever takes the results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from itertools import islice


def map_ahead[Item, Result](
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], depth: int
) -> Iterator[Result]:
    """`pool.map` for long or endless input: in order, with `depth` items under way."""
    submitted = (pool.submit(work, item) for item in items)
    pending = deque(islice(submitted, depth))
    while pending:
        pending.extend(islice(submitted, 1))
        yield pending.popleft().result()
