import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import scnet as api
from scnet.data.stores import Stores
from scnet.errors import UserError
from scnet.evaluation.evaluate import evaluate
from scnet.inference.export import graph_input
from scnet.runtime.pictures import pixels_of
from scnet.training import train


@pytest.mark.parametrize(("backbone", "target"), [("test_resnet", None), ("test_vit", "boxmot")])
def test_an_int8_export_embeds_much_as_its_model(tiny, store, figures, tmp_path, backbone, target):
    train(tiny({"model.backbone": backbone}), tmp_path / "run")
    model, out = api.load(tmp_path / "run", "cpu"), tmp_path / "out/m.onnx"
    scores = model.export_int8(out, store.path, target=target)
    assert list(out.parent.iterdir()) == [out]
    assert scores["fp32"] == evaluate(model.model, Stores([store.path]), torch.device("cpu"))
    assert scores["int8"]["general"] == pytest.approx(scores["fp32"]["general"], abs=0.25)

    file = onnx.load(out)
    assert onnx.TensorProto.INT8 in {tensor.data_type for tensor in file.graph.initializer}
    assert {entry.key: entry.value for entry in file.metadata_props}["scnet.model"] == model.digest
    photos = sorted(figures.parent.glob("images/*"))[:5]
    pixels = torch.stack([pixels_of(photo, (64, 32)) for photo in photos])
    session = onnxruntime.InferenceSession(out)
    together, alone = (session.run(None, graph_input(p, target))[0] for p in (pixels, pixels[:1]))
    assert (together * model.embed(photos)).sum(1).min() > 0.98
    np.testing.assert_allclose(alone[0], together[0], atol=1e-3)


def test_the_command_prints_what_int8_costs_and_replaces_nothing(finished, store, scnet, tmp_path):
    result = scnet("export", finished, out := tmp_path / "m.onnx", "--int8", store.path)
    assert "int8 changes the cloth_changing mAP by" in result.out and "WARNING" not in result.err
    written = out.read_bytes()
    assert scnet("export", finished, out, "--int8", store.path).status == 2
    with pytest.raises(UserError, match="store"):
        api.load(finished, "cpu").export_int8(out, tmp_path / "absent", overwrite=True)
    assert out.read_bytes() == written
