"""The weights that a run starts from."""

import torch

from scnet.config import Config
from scnet.console import say
from scnet.errors import UserError
from scnet.model.network import SCNet
from scnet.model.saved import Model
from scnet.runtime.backbone import patch_size


def first_network(
    config: Config, identities: int, fingerprint: str, parent: Model | None = None
) -> SCNet:
    """Published, fine-tuned or random weights, as `config.model` says."""
    recipe = config.model
    if recipe.weights and (parent or not recipe.pretrained):
        raise UserError(
            "model.weights would not be used. Set model.pretrained to true, and unset model.init."
        )
    torch.manual_seed(config.train.seed)
    network = SCNet(recipe, identities, config.size, pretrained=recipe.pretrained and not parent)
    if parent is None:
        return network

    theirs = parent.network.config
    if theirs.backbone.partition(".")[0] != recipe.backbone.partition(".")[0]:
        raise UserError(
            f"{recipe.init} has the backbone {theirs.backbone}, not {recipe.backbone}. "
            f"Give `--model.backbone {theirs.backbone}`."
        )
    if parent.size != config.size and patch_size(network.backbone):
        height, width = parent.size
        raise UserError(
            f"{recipe.init} is a ViT for one size. "
            f"Give `--data.height {height} --data.width {width}`."
        )
    # A classifier's rows are the identities of the data that it was trained on.
    ours = network.state_dict()
    weights = {
        name: tensor
        for name, tensor in parent.network.state_dict().items()
        if name in ours and ours[name].shape == tensor.shape
        if not name.startswith("classifiers.")
        or (parent.fingerprint, parent.network.identities) == (fingerprint, identities)
    }
    missing = network.load_state_dict(weights, strict=False).missing_keys
    fresh = " and ".join(sorted({name.partition(".")[0] for name in missing}))
    say(f"fine-tuning {recipe.init}" + (f", with new {fresh}" if fresh else ""))
    return network
