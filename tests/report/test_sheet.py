import numpy as np
from PIL import Image

from scnet.report.faces import pixelate_head


def test_the_sheet_has_three_rows_and_hides_heads_unless_asked(scnet, store, tmp_path):
    for name, *options in ("hidden.png",), ("shown.png", "--show-faces"):
        assert (
            scnet(
                "inspect", store.path, "--config", "cpu", "--sheet", tmp_path / name, *options
            ).status
            == 0
        )
    hidden, shown = (
        np.asarray(Image.open(tmp_path / n)).reshape(3, 100, 12, 52, 3)
        for n in ("hidden.png", "shown.png")
    )
    changed = (hidden != shown).any((3, 4))
    assert changed[[0, 2], :35].any(1).all()
    assert not changed[1].any() and not changed[:, 45:].any()


def test_with_no_mask_the_top_quarter_is_pixelated():
    pixels = np.random.default_rng(0).integers(256, size=(400, 200, 3), dtype=np.uint8)
    hidden = pixelate_head(pixels, None)
    assert len(np.unique(hidden[:100].reshape(-1, 3), axis=0)) <= 9
    assert np.array_equal(hidden[100:], pixels[100:])
