"""The model file: weights, with all that is needed to use them."""

import hashlib
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from scnet.config import ModelConfig
from scnet.errors import UserError
from scnet.files import Format
from scnet.model.network import SCNet
from scnet.runtime.encoder import Encoder
from scnet.tensors import read_tensors, snapshot, write_tensors

FORMAT = Format("scnet-model", 2)
FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class Model:
    network: SCNet
    fingerprint: str
    """Of the store that it was trained on."""
    step: int
    validation: str | None = None
    """The fingerprint of the validation set that chose it."""
    trained_on: np.ndarray | None = None
    """The digests of its training images and its ancestors'. Version 1 of the format has none."""
    file: Path | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Height and width of the input."""
        return self.network.size

    def raw_stream(self) -> "Model":
        """The backbone alone, as it is registered and exported."""
        config = self.network.config
        if config.test_streams != ("raw",):
            raise UserError(
                f"This model is tested on the streams {', '.join(config.test_streams)}, so it can "
                "only be evaluated. All other uses take the raw stream alone."
            )
        network = deepcopy(self.network)
        network.register_buffer("fixed_neck", network.neck())
        network.attention, network.outfits, network.classifiers = None, None, nn.ModuleDict()
        network.config = replace(config, streams=("raw",), init=None, weights=None)
        network.identities = 0
        return replace(self, network=network)

    def encoder(self) -> Encoder:
        network = self.network
        weights = {"mean": network.inputs.mean, "std": network.inputs.std, "neck": network.neck()}
        return Encoder(network.backbone, self.size, network.config.pooling, weights)

    def identity(self) -> str:
        """The same for all models that give the same embeddings, however they are stored."""
        digest = hashlib.sha256(repr(tuple(self.size)).encode())
        weights = self.network.backbone.state_dict() | {"neck": self.network.neck()}
        for tensor in snapshot(weights.items()).values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()[:32]

    def save(self, path: Path) -> None:
        header = {
            "model": asdict(self.network.config),
            "identities": self.network.identities,
            "size": self.size,
            "fingerprint": self.fingerprint,
            "step": self.step,
            "validation": self.validation,
        }
        weights = self.network.state_dict()
        weights.pop("outfits.weight", None)
        if self.trained_on is not None:
            weights["trained_on"] = torch.from_numpy(self.trained_on)
        write_tensors(path, FORMAT, snapshot(weights.items()), header)


def load_model(source: str | Path) -> Model:
    """From a run folder or a model file, on the CPU and in evaluation mode."""
    path = Path(source) / FILE_NAME if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise UserError(f"There is no model at {path}. Name a finished run or its {FILE_NAME}.")
    try:
        weights, header = read_tensors(path, FORMAT)
    except ValueError as error:
        raise UserError(f"{path} is damaged, or is not a model of scnet's: {error}.") from None
    fields = {k: tuple(v) if isinstance(v, list) else v for k, v in header["model"].items()}
    network = SCNet(ModelConfig(**fields), header["identities"], tuple(header["size"]))  # type: ignore[arg-type]
    trained_on = weights.pop("trained_on").numpy() if "trained_on" in weights else None
    network.load_state_dict(weights)
    fingerprint, step, validation = (header[key] for key in ("fingerprint", "step", "validation"))
    return Model(network.eval(), fingerprint, step, validation, trained_on, path)
