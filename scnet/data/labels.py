"""The one label scheme that stored masks use, and what each label means to SCNet."""

from enum import IntEnum


class Label(IntEnum):
    BACKGROUND = 0
    HEAD = 1
    UPPER_CLOTHES = 2
    SKIRT = 3
    PANTS = 4
    DRESS = 5
    BELT = 6
    SHOES = 7
    LEGS = 8
    ARMS = 9
    BAG = 10
    SCARF = 11


PARTS = {
    "head": {Label.HEAD},
    "upper": {Label.UPPER_CLOTHES, Label.DRESS, Label.ARMS},
    "lower": {Label.SKIRT, Label.PANTS, Label.BELT, Label.LEGS},
    "feet": {Label.SHOES},
}
"""The K = 4 parts that the attention head tells apart, in the order of its channels."""

CLOTHING = set(Label) - {Label.BACKGROUND, Label.HEAD, Label.LEGS, Label.ARMS}
"""What the black image hides."""

GARMENTS = (
    {Label.UPPER_CLOTHES, Label.DRESS, Label.SCARF},
    {Label.SKIRT, Label.PANTS, Label.BELT},
    {Label.SHOES},
    {Label.BAG},
)
"""What is recoloured as one piece."""

COLOURS = (
    (0, 0, 0),
    (240, 200, 60),
    (70, 130, 220),
    (60, 180, 150),
    (40, 140, 70),
    (130, 100, 220),
    (150, 190, 60),
    (220, 80, 70),
    (150, 220, 160),
    (160, 200, 245),
    (150, 110, 70),
    (220, 130, 190),
)
"""How each label is drawn."""
