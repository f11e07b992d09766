"""A trained model, and its file."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from scnet.errors import UserError
from scnet.model.streams import StreamsEncoder
from scnet.runtime.encoder import Encoder
from scnet.runtime.model_file import FORMAT, read_model
from scnet.runtime.tensors import Tensors, section
from scnet.storage.tensors import snapshot, write_tensors

FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class Model:
    encoder: Encoder
    backbone: str
    """Its name in timm."""
    heads: Tensors = field(default_factory=dict)
    """The method's other weights, such as its classifiers, which fine-tuning starts from."""
    identities: int = 0
    fingerprint: str = ""
    """Of the store that it was trained on."""
    step: int = 0
    validation: str | None = None
    """The fingerprint of the validation set that chose it."""
    trained_on: np.ndarray | None = None
    """The digests of its training images and its ancestors'. Version 1 of the format has none."""
    file: Path | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Height and width of the input."""
        return self.encoder.size

    def attention(self) -> nn.Linear | None:
        """SCNet's layer from a cell's features to the logits of its parts, where it has one."""
        if (weights := section(self.heads, "attention.")).keys() != {"weight", "bias"}:
            return None
        layer = nn.Linear(*weights["weight"].shape[::-1], device="meta")  # type: ignore[misc]
        layer.load_state_dict(weights, assign=True)
        return layer

    def encoder_only(self) -> "Model":
        """As it is registered, exported and searched with."""
        if self.encoder.streams != ("raw",):
            raise UserError(
                f"This model is tested on the streams {', '.join(self.encoder.streams)}, so it can "
                "only be evaluated. All other uses take the raw stream alone."
            )
        return replace(self, heads={}, identities=0)

    def digest(self) -> str:
        """The same for all models that give the same embeddings, however they are stored."""
        digest = hashlib.sha256("({}, {})".format(*self.size).encode())
        head = dict(sorted(self.encoder.head.state_dict(prefix="head.").items()))
        for tensor in (self.encoder.backbone.state_dict() | head).values():
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()[:32]

    def save(self, path: Path) -> None:
        header = {
            "backbone": self.backbone,
            "size": self.size,
            "head": self.encoder.head.describe(),
            "streams": self.encoder.streams,
            "identities": self.identities,
            "fingerprint": self.fingerprint,
            "step": self.step,
            "validation": self.validation,
        }
        tensors = self.heads | self.encoder.state_dict()
        if self.trained_on is not None:
            tensors["trained_on"] = torch.from_numpy(self.trained_on)
        write_tensors(path, FORMAT, snapshot(tensors.items()), header)


def load_model(source: str | Path) -> Model:
    """From a run folder or a model file, on the CPU and in evaluation mode."""
    path = Path(source) / FILE_NAME if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise UserError(f"There is no model at {path}. Name a finished run or its {FILE_NAME}.")
    encoder, heads, header = read_model(path)
    trained_on = heads.pop("trained_on").numpy() if "trained_on" in heads else None
    facts = {key: header[key] for key in ("identities", "fingerprint", "step", "validation")}
    model = Model(encoder, header["backbone"], heads, **facts, trained_on=trained_on, file=path)
    if (streams := tuple(header["streams"])) == encoder.streams:
        return model
    return replace(model, encoder=StreamsEncoder(encoder, streams, model.attention()).eval())
