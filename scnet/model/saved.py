"""The model file: weights, with all that is needed to use them."""

from dataclasses import asdict, dataclass
from pathlib import Path

from scnet.config import ModelConfig
from scnet.config.schema import Decoder
from scnet.errors import UserError
from scnet.files import Format
from scnet.model.network import SCNet
from scnet.tensors import read_tensors, snapshot, write_tensors

FORMAT = Format("scnet-model", 1)
FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class Model:
    network: SCNet
    size: tuple[int, int]
    """Height and width of the input."""
    decoder: Decoder
    """The decoder that the run scored it with."""
    fingerprint: str
    """Of the store that it was trained on."""
    step: int

    def save(self, path: Path) -> None:
        header = {
            "model": asdict(self.network.config),
            "identities": self.network.identities,
            "size": self.size,
            "decoder": self.decoder,
            "fingerprint": self.fingerprint,
            "step": self.step,
        }
        write_tensors(path, FORMAT, snapshot(self.network.state_dict().items()), header)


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
    network = SCNet(ModelConfig(**fields), header["identities"])  # type: ignore[arg-type]
    network.load_state_dict(weights)
    size = tuple(header["size"])
    return Model(network.eval(), size, header["decoder"], header["fingerprint"], header["step"])
