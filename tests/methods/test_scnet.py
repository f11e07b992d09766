import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.literal import STREAMS, LiteralHeads
from benchmarks.models import new_method, noise_batch
from scnet.config import LossConfig, load_config
from scnet.data.loading.batch import Batch
from scnet.model.classifier import Classifier, activation_map
from scnet.runtime.pooling import Features
from tests.builders import method_for

ALL = ("raw", "head", "black")


def heads(channels, identities, weights):
    """SCNet in float64, with heads for maps of any width."""
    method = method_for({"loss.part": weights.part, "loss.consistency": weights.consistency})
    method.attention = nn.Linear(channels, 4)
    for name in ALL:
        method.classifiers[name] = Classifier(channels, identities)
    return method.double()


def losses_of(method, maps, masks, identity):
    """The step, from the backbone's maps on."""
    streams = {name: Features(each, None, each.shape[1:3]) for name, each in maps.items()}
    method.backbone_streams, method.augment.forward = lambda batch: streams, lambda batch: batch
    return method(Batch(None, masks, identity, *[None] * 4))


def assign(parameter, values):
    parameter.data = torch.as_tensor(values).clone().reshape(parameter.shape)


@pytest.mark.reference
def test_losses_and_gradients_equal_the_authors(shared):
    given = {k: torch.from_numpy(v) for k, v in np.load(shared / "reference/losses.npz").items()}
    objective = heads(*given["raw_conv_weight"].shape[::-1], LossConfig())
    attention, classifiers = objective.attention, objective.classifiers
    assign(attention.weight, given["attention_weight"])
    assign(attention.bias, given["attention_bias"])
    for name, head in classifiers.items():
        ours = head.scale, head.shift, head.linear.weight, head.linear.bias
        for parameter, key in zip(
            ours, ["bn_weight", "bn_bias", "conv_weight", "conv_bias"], strict=True
        ):
            assign(parameter, given[f"{name}_{key}"])
    features = {n: given[f"features_{n}"].double().requires_grad_() for n in ("raw", "black")}

    maps = {name: values.permute(0, 2, 3, 1) for name, values in features.items()}
    losses = losses_of(objective, maps, given["mask"], given["identity"])
    losses["total"].backward()

    found = {f"loss_{name}": value for name, value in losses.items()}
    found |= {f"grad_features_{name}": values.grad for name, values in features.items()}
    found |= {
        f"grad_{name}_conv_weight": head.linear.weight.grad for name, head in classifiers.items()
    }
    found |= {f"{name}_bn_running_var": head.running_var for name, head in classifiers.items()}
    found["grad_attention_weight"] = attention.weight.grad
    assert found.keys() == {k for k in given if k.startswith(("loss", "grad")) or "running" in k}
    for key, value in found.items():
        torch.testing.assert_close(value, given[key].double(), rtol=1e-6, atol=1e-10, msg=key)


@pytest.mark.parametrize("seed", range(3))
def test_the_factored_form_equals_the_literal_one(seed):
    torch.manual_seed(seed)
    weights = LossConfig(part=0.3, consistency=0.7)
    literal, objective = LiteralHeads(8, 5, weights).double(), heads(8, 5, weights)
    pairs = [*zip(objective.attention.parameters(), literal.attention.parameters(), strict=True)]
    for name, theirs in zip(STREAMS, literal.classifiers, strict=True):
        pairs += zip(objective.classifiers[name].parameters(), theirs.parameters(), strict=True)
    for ours, theirs in pairs:
        assign(ours, nn.init.normal_(theirs).data)
    raw, black = torch.randn(2, 4, 8, 4, 2, dtype=torch.float64)
    _, masks, identity, *_ = noise_batch(objective, 4)

    maps = {"raw": raw.permute(0, 2, 3, 1), "black": black.permute(0, 2, 3, 1)}
    totals = (
        losses_of(objective, maps, masks, identity)["total"],
        literal(raw, black, masks, identity),
    )
    torch.testing.assert_close(*totals)
    sum(totals).backward()
    for ours, theirs in pairs:
        torch.testing.assert_close(ours.grad.flatten(), theirs.grad.flatten())


def test_bnneck_is_pool_batchnorm_linear_and_its_map_pools_to_the_logit():
    head, norm = Classifier(6, 3), nn.BatchNorm1d(6)
    assign(norm.weight, head.scale.data)
    features, identity = torch.randn(5, 4, 2, 6), torch.tensor([0, 1, 2, 1, 0])
    logits, *_ = classified = head(features.mean((1, 2)), identity)
    torch.testing.assert_close(logits, head.linear(norm(features.mean((1, 2)))))
    torch.testing.assert_close(head.running_var, norm.running_var)
    pooled_map = activation_map(features, classified).mean((1, 2))
    torch.testing.assert_close(pooled_map, logits[range(5), identity])


def joint(*streams, head_map="mask"):
    return {"streams": streams, "test_streams": streams, "concatenate": True, "head_map": head_map}


TRIPLETS = {f"triplet_{name}" for name in ALL}
IDENTITIES = {f"id_{name}" for name in ALL}
ABLATIONS = [
    *(
        (joint(*streams.split()), {"triplet": 0, "consistency": 0}, {"id_joint"})
        for streams in [
            "raw",
            "head",
            "black",
            "raw head",
            "raw black",
            "head black",
            "raw head black",
        ]
    ),
    (joint(*ALL), {"consistency": 0}, {"id_joint", *TRIPLETS}),
    (joint(*ALL, head_map="learned"), {"consistency": 0}, {"id_joint", "part", *TRIPLETS}),
    ({"head_map": "mask"}, {}, {"consistency", *IDENTITIES, *TRIPLETS}),
    ({}, {}, {"part", "consistency", *IDENTITIES, *TRIPLETS}),
    ({"classifier": "bnneck"}, {}, {"part", "consistency", *IDENTITIES, *TRIPLETS}),
    ({"streams": ("raw",)}, {}, {"id_raw", "triplet_raw"}),
]


@pytest.mark.parametrize(("model", "loss", "terms"), ABLATIONS)
def test_each_ablation_is_one_graph_that_trains_every_weight(model, loss, terms):
    method = method_for({"model": model, "loss": loss})
    torch.compiler.reset()
    losses = torch.compile(method, fullgraph=True, backend="eager")(batch := noise_batch(method, 4))
    losses["total"].backward()
    assert losses.keys() == terms | {"total"}
    assert all(p.grad is not None and p.grad.isfinite().all() for p in method.parameters())
    embeddings = method.encoder().for_inference()(batch.images, batch.masks)
    assert embeddings.shape == (4, 96 * len(method.config.model.test_streams))


def test_the_papers_step_reads_no_value_back():
    method = new_method(load_config({"data": {"height": 64, "width": 32}}), 77).to("meta")
    method(noise_batch(method, 4))["total"].backward()
    assert all(p.grad.is_meta for p in method.parameters())


def test_under_bf16_the_traced_step_keeps_its_losses_in_fp32():
    torch.manual_seed(0)
    method = method_for()
    exact = method(batch := noise_batch(method, 4))
    torch.compiler.reset()
    method.dtype = torch.bfloat16
    losses = torch.compile(method, fullgraph=True, backend="aot_eager")(batch)
    losses["total"].backward()
    torch.testing.assert_close(losses, exact, rtol=0.05, atol=0.02)
