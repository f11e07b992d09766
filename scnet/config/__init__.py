"""A run's settings. Nothing here imports torch, so that a mistake is reported at once."""

from scnet.config.schema import (
    AugmentConfig,
    BatchConfig,
    Config,
    DataConfig,
    LossConfig,
    ModelConfig,
    OptimizerConfig,
    TrackingConfig,
    TrainConfig,
)
from scnet.config.sources import dump_config, flatten, load_config, presets

__all__ = [
    "AugmentConfig",
    "BatchConfig",
    "Config",
    "DataConfig",
    "LossConfig",
    "ModelConfig",
    "OptimizerConfig",
    "TrackingConfig",
    "TrainConfig",
    "dump_config",
    "flatten",
    "load_config",
    "presets",
]
