from benchmarks.models import new_method
from scnet.config import load_config


def method_for(changes=None, identities=3, size=(64, 32), **options):
    """An untrained method on a tiny backbone."""
    base = {"model.backbone": "test_resnet", "data.height": size[0], "data.width": size[1]}
    return new_method(load_config(base, changes or {}), identities, **options)
