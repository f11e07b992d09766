"""What parsers call their labels. Two with the same number of labels need not mean the same."""

import re
from collections.abc import Sequence

from scnet.data.labels import PARTS, Label
from scnet.errors import UserError

NAMES = {
    Label.BACKGROUND: "background bg unlabeled unlabelled",
    Label.HEAD: "head hat cap hair face facelip sunglasses glasses eyeglasses",
    Label.UPPER_CLOTHES: "upperclothes upperclothing top shirt tshirt coat jacket sweater glove",
    Label.SKIRT: "skirt",
    Label.PANTS: "pants trousers shorts jeans lowerclothes lowerclothing",
    Label.DRESS: "dress jumpsuit",
    Label.BELT: "belt",
    Label.SHOES: "shoe sock boot foot feet",
    Label.LEGS: "leg",
    Label.ARMS: "arm hand torso torsoskin neck",
    Label.BAG: "bag",
    Label.SCARF: "scarf jewelry jewellery",
}


def plain(name: str) -> str:
    """`Left-shoe` and `shoes` are both `shoe`."""
    return re.sub(r"^(left|right)|s$", "", re.sub("[^a-z]", "", name.lower()))


def table_by_name(names: Sequence[str], parser: str) -> bytes:
    meanings = {plain(word): label for label, words in NAMES.items() for word in words.split()}
    if unknown := [name for name in names if plain(name) not in meanings]:
        raise UserError(
            f"{parser} has labels of no known body part or garment: {', '.join(unknown[:8])}. "
            "Take a human parser whose `id2label` names them, as ATR's and LIP's do."
        )
    table = bytes(meanings[plain(name)] for name in names)
    needed = PARTS | {"clothes": {Label.UPPER_CLOTHES}}
    if missing := [part for part, labels in needed.items() if not labels & set(table)]:
        raise UserError(f"{parser} has no label for: {', '.join(missing)}. SCNet needs them.")
    return table
