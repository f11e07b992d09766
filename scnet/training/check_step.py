"""Holding the compiled step against the eager one, on a run's first batch.

How far two correct steps differ depends on the model: in bf16, a ResNet's gradients can differ by
half of their norm. So the tolerance is measured, by taking the eager step a second time with every
weight moved by one rounding error.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from math import isfinite
from typing import NamedTuple

import torch
from torch import Tensor

from scnet.data.loading.batch import Batch
from scnet.distributed.ranks import Ranks
from scnet.errors import first_line
from scnet.model.backbone import set_checkpointing
from scnet.training.averaging import preserving
from scnet.training.engine import Engine

NOISE_FACTOR = 3
"""A difference passes up to this many times the one that rounding makes, plus a share below."""
LOSS_SHARE, GRADIENT_SHARE, NORM_SHARE = 0.05, 0.2, 0.25
CUDA_GRAPH_CALLS = 3
"""The first call warms up, the second records the graph, and the third replays it."""
FP16_SCALE = 256.0
"""Keeps fp16's gradients from both underflow and overflow."""


class Outcome(NamedTuple):
    losses: dict[str, float]
    gradients: dict[str, Tensor]
    """On the host, as one vector for each layer. A bias alone is too short to measure noise on."""


def run_step(engine: Engine, batch: Batch) -> Outcome:
    losses = engine.local_losses(batch)
    values = {name: loss.item() for name, loss in losses.items()}
    scale = FP16_SCALE if engine.scaler.is_enabled() else 1.0
    gradients = torch.autograd.grad(
        scale * losses["total"], list(engine.parameters.values()), materialize_grads=True
    )
    layers = defaultdict(list)
    for name, gradient in zip(engine.parameters, gradients, strict=True):
        layers[name.rpartition(".")[0] or name].append(gradient.cpu().flatten())
    return Outcome(values, {name: torch.cat(parts) for name, parts in layers.items()})


def differences(found: Outcome, expected: Outcome) -> dict[str, tuple[float, float]]:
    """For each quantity, how far it is off, and how much of that passes with no noise at all."""
    gaps = {
        f"the loss `{name}`": (abs(found.losses[name] - value), LOSS_SHARE * max(abs(value), 1))
        for name, value in expected.losses.items()
    }
    norms = {name: gradient.norm().item() for name, gradient in expected.gradients.items()}
    negligible = 1e-4 * max(norms.values())
    for name, norm in norms.items():
        gradient, scale = found.gradients[name], max(norm, negligible)
        distance = gradient.dist(expected.gradients[name]).item()
        gaps[f"the gradient of {name}"] = distance, GRADIENT_SHARE * scale
        # Noise turns a gradient far more than it stretches it, so the norm is the finer test.
        gaps[f"the gradient norm of {name}"] = (
            abs(gradient.norm().item() - norm),
            NORM_SHARE * scale,
        )
    return gaps


@contextmanager
def rounded_differently(engine: Engine) -> Iterator[None]:
    dtype = engine.method.dtype
    if dtype == torch.float32:  # a GPU's fp32 convolutions are TF32, which has fp16's mantissa
        dtype = torch.float16 if engine.device.type == "cuda" else dtype
    error = torch.finfo(dtype).eps / 2
    with preserving(engine.parameters.values(), "cpu"):
        for weight in engine.parameters.values():
            weight.detach().mul_(torch.empty_like(weight).uniform_(1 - error, 1 + error))
        yield


@contextmanager
def checkpointed(engine: Engine) -> Iterator[None]:
    """Eager steps keep more activations than compiled ones. With checkpointing they keep fewer."""
    set_checkpointing(engine.method.backbone, True)
    yield
    set_checkpointing(engine.method.backbone, engine.config.model.checkpointing)


def toolchain_failure(device: torch.device) -> str | None:
    try:
        torch.compile(lambda values: values + 1, fullgraph=True)(torch.zeros(8, device=device))
    except Exception as error:
        return compile_failure(error)
    return None


def compile_failure(error: Exception) -> str:
    cause = str(error)
    if "Python.h" in cause:
        return "compiling needs Python.h, from the package python3-dev"
    if "C++ compiler" in cause or "C compiler" in cause:
        return "compiling needs a C and C++ compiler, such as g++"
    places = re.findall(r'File "(.+)", line (\d+)', cause.partition("from user code")[2])
    ours = [place for place in places if "site-packages" not in place[0]] or places
    where = " at {}, line {}".format(*ours[-1]) if ours else ""
    return (
        f"the step does not compile{where} ({first_line(getattr(error, 'inner_exception', error))})"
    )


def compile_and_check(engine: Engine, batch: Batch, ranks: Ranks) -> str | None:
    """Leaves the engine compiled, or else eager and says why. No weight or statistic changes."""
    gpu, batch = engine.device.type == "cuda", batch.chunk(engine.config.train.accumulate)[0]
    # A rank that could not compile would leave the others waiting inside the step's collectives.
    if ranks.size > 1 and (failure := ranks.first_message(toolchain_failure(engine.device))):
        return failure

    with preserving(engine.method.buffers()), torch.random.fork_rng([engine.device] * gpu):
        with checkpointed(engine):
            expected = run_step(engine, batch)
            with rounded_differently(engine):
                noise = differences(run_step(engine, batch), expected)
        torch.cuda.empty_cache()
        engine.compile()
        try:
            for _ in range(CUDA_GRAPH_CALLS if gpu else 1):
                torch.compiler.cudagraph_mark_step_begin()
                gaps = differences(run_step(engine, batch), expected)
            failure = worst_gap(gaps, noise)
        except Exception as error:  # Dynamo, Inductor and Triton share no base class
            failure = compile_failure(error)

    if failure := ranks.first_message(failure):
        engine.uncompile()
    return failure


def worst_gap(
    gaps: dict[str, tuple[float, float]], noise: dict[str, tuple[float, float]]
) -> str | None:
    excess = {
        name: gap / (NOISE_FACTOR * noise[name][0] + least or 1)
        for name, (gap, least) in gaps.items()
        if isfinite(noise[name][0])  # where eager overflows too, there is nothing to compare
    }
    if failed := [name for name, ratio in excess.items() if not ratio <= 1]:
        worst = max(failed, key=excess.__getitem__)
        return (
            f"compiling changes {worst} by {excess[worst]:.1f} times as much as rounding explains"
        )
    return None
