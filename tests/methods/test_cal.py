import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.models import noise_batch
from scnet.methods.cal import OutfitClassifier, adversarial_loss
from tests.builders import method_for

OWNER = torch.tensor([0, 0, 0, 1, 2, 2])


def by_the_formula(z, outfit):
    own = [c for c in range(len(z)) if OWNER[c] == OWNER[outfit]]
    others = sum(math.exp(z[j]) for j in range(len(z)) if j not in own)
    q = {c: 0.9 * (c == outfit) + 0.1 / len(own) for c in own}
    return -sum(q[c] * math.log(math.exp(z[c]) / (math.exp(z[c]) + others)) for c in own)


@given(st.lists(st.floats(-16, 16), min_size=6, max_size=6), st.integers(0, 5))
def test_the_loss_is_its_formula(z, outfit):
    own = OWNER[None] == OWNER[outfit]
    loss = adversarial_loss(torch.tensor([z], dtype=torch.float64), torch.tensor([outfit]), own)
    assert loss.item() == pytest.approx(by_the_formula(z, outfit), rel=1e-6, abs=1e-8)


def test_the_loss_and_its_gradient_stay_finite_in_bf16():
    logits = (
        (16 * torch.tensor([[-1, -1, -1, 1, 1, 1], [1, 1, 1, -1, -1, -1]]))
        .bfloat16()
        .requires_grad_()
    )
    loss = adversarial_loss(logits, torch.tensor([0, 1]), (OWNER == 0).expand(2, -1))
    loss.sum().backward()
    assert loss.tolist() == pytest.approx([32 + math.log(3), 0], abs=0.3)
    assert logits.grad.isfinite().all()


def test_each_loss_trains_its_own_side_alone_and_neither_before_the_start():
    head, features = OutfitClassifier(8, OWNER), torch.randn(3, 8, requires_grad=True)
    outfit = torch.tensor([1, 3, 5])
    losses = [loss.mean() for loss in head(features, OWNER[outfit], outfit)]
    reached = [
        [
            g is not None
            for g in torch.autograd.grad(loss, (head.weight, features), allow_unused=True)
        ]
        for loss in losses
    ]
    assert reached == [[True, False], [False, True]]
    method = method_for({"loss.cal": 1, "loss.cal_from": 1})
    batch = noise_batch(method, 4)
    before, after = (method(batch._replace(step=torch.full((4,), step))) for step in (0, 1))
    assert before["cal"] == before["outfit"] == 0 and min(after["cal"], after["outfit"]) > 0
