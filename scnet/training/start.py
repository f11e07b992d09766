"""The weights that a run starts from."""

import torch

from scnet.config import Config
from scnet.console import say
from scnet.errors import UserError
from scnet.model.network import SCNet
from scnet.tracking.locate import open_model


def first_network(config: Config, identities: int, fingerprint: str) -> SCNet:
    """Published, fine-tuned or random weights, as `config.model` says."""
    recipe = config.model
    parent = open_model(recipe.init, config.tracking.uri) if recipe.init else None
    torch.manual_seed(config.train.seed)
    network = SCNet(recipe, identities, pretrained=recipe.pretrained and not parent)
    if parent is None:
        return network

    theirs = parent.network.config
    if theirs.backbone.partition(".")[0] != recipe.backbone.partition(".")[0]:
        raise UserError(
            f"{recipe.init} has the backbone {theirs.backbone}, not {recipe.backbone}. "
            f"Give `--model.backbone {theirs.backbone}`."
        )
    # A classifier's rows are the identities of the data that it was trained on.
    same_classes = (parent.fingerprint, parent.network.identities, theirs.streams) == (
        fingerprint,
        identities,
        recipe.streams,
    )
    weights = {
        name: tensor
        for name, tensor in parent.network.state_dict().items()
        if same_classes or not name.startswith("classifiers.")
    }
    missing = network.load_state_dict(weights, strict=False).missing_keys
    fresh = " and ".join(sorted({name.partition(".")[0] for name in missing}))
    say(f"fine-tuning {recipe.init}" + (f", with new {fresh}" if fresh else ""))
    return network
