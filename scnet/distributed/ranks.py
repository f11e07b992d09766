"""The processes of one job, and what they do together. With one rank, each call does nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import pad

from scnet.errors import ScnetError, UserError


class AllReduce(torch.autograd.Function):
    """Every rank's loss depends on the sum, so its gradient is a sum over ranks too."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.clone()  # compiled, torch 2.11 loses the gradient of a result changed in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return AllReduce.forward(ctx, gradient)


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    hosts: Any = None
    """A gloo group, for whatever passes between hosts without waiting for a GPU."""

    def __deepcopy__(self, memo: object) -> "Ranks":
        return self  # modules that hold it are copied; a process group cannot be

    @property
    def is_main(self) -> bool:
        """Rank 0 alone reads and writes the run folder."""
        return self.rank == 0

    def shard(self, count: int) -> slice:
        """This rank's share of `count` items, which divide evenly."""
        return slice(self.rank * count // self.size, (self.rank + 1) * count // self.size)

    def all_reduce(self, values: Tensor) -> Tensor:
        """The sum over ranks. Differentiable, and traced by torch.compile."""
        return AllReduce.apply(values) if self.size > 1 else values

    def all_gather(self, values: Tensor) -> Tensor:
        """Each rank's (n, ...) in order, as (size * n, ...). Differentiable."""
        if self.size == 1:
            return values
        before, after = self.rank * len(values), (self.size - 1 - self.rank) * len(values)
        return self.all_reduce(pad(values, [0, 0] * (values.dim() - 1) + [before, after]))

    def broadcast(self, tensors: list[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else []:
            dist.broadcast(tensor, 0)

    def broadcast_object[Value](self, value: Value) -> Value:
        """Rank 0's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, 0, self.hosts)
        return box[0]

    def all_gather_object[Value](self, value: Value) -> list[Value]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self.hosts)
        return values

    def first_message(self, message: str | None) -> str | None:
        """The message of the first rank that has one."""
        named = (
            f"on rank {r}, {m}" if r else m
            for r, m in enumerate(self.all_gather_object(message))
            if m
        )
        return next(named, None)

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        dist.all_reduce(votes := torch.tensor(int(flag)), group=self.hosts)
        return bool(votes)

    @contextmanager
    def sync_errors(self) -> Iterator[None]:
        """An error in the block on any rank is raised on all. The block must not communicate."""
        if self.size == 1:
            yield
            return
        failure = None
        try:
            yield
        except ScnetError as error:
            failure = error
        except OSError as error:
            failure = UserError(str(error))
        for rank, theirs in enumerate(self.all_gather_object(failure)):
            if theirs:
                theirs.args = (f"rank {rank}: {theirs}",) if rank else theirs.args
                theirs.on_all_ranks = True
                raise theirs


SINGLE_RANK = Ranks()
