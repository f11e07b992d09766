"""Every config key, with its meaning. The defaults are the paper's recipe."""

from dataclasses import dataclass, field
from typing import Literal

Stream = Literal["raw", "head", "black"]
Decoder = Literal["auto", "dali", "torchvision"]
Device = Literal["auto", "cuda", "cpu"]
Precision = Literal["auto", "bf16", "fp16", "fp32"]


@dataclass(frozen=True)
class DataConfig:
    """Where the images come from"""

    store: str | None = None
    """The folder that `scnet prepare` wrote."""
    height: int = 384
    """Height of the model's input."""
    width: int = 192
    """Width of the model's input."""
    holdout: float = 0.0
    """Share of the training identities kept for validation."""
    decoder: Decoder = "auto"
    """`auto` is DALI where it is installed."""
    workers: int = 4
    """Decoding threads of each rank."""


@dataclass(frozen=True)
class BatchConfig:
    """The global batch"""

    identities: int = 4
    """Identities in a batch."""
    instances: int = 8
    """Images of each."""

    @property
    def size(self) -> int:
        return self.identities * self.instances


@dataclass(frozen=True)
class AugmentConfig:
    """Augmentation"""

    flip: float = 0.5
    """Chance of mirroring."""
    crop: float = 0.5
    """Chance of enlarging by 1.125 and cutting back to size."""
    erase: float = 0.5
    """Chance of erasing a box."""
    recolour: float = 0.0
    """Chance of giving the raw image's garments new colours, through the mask."""


@dataclass(frozen=True)
class ModelConfig:
    """The network"""

    backbone: str = "resnet50.tv_in1k"
    """A CNN or a ViT of timm's."""
    pretrained: bool = True
    """Start from the backbone's published weights."""
    weights: str | None = None
    """A .safetensors file to take those from, in place of the hub."""
    init: str | None = None
    """A trained model to fine-tune."""
    streams: tuple[Stream, ...] = ("raw", "head", "black")
    """The streams that are trained."""
    test_streams: tuple[Stream, ...] = ("raw",)
    """The streams whose features, concatenated, are the embedding."""
    head_map: Literal["learned", "mask"] = "learned"
    """Where the head stream gets its map."""
    classifier: Literal["bgap", "bnneck"] = "bgap"
    """BatchNorm before pooling (bgap) or after it (bnneck)."""
    concatenate: bool = False
    """One classifier on all streams' features, in place of one for each."""
    pooling: Literal["avg", "max+avg"] = "avg"
    """CAL concatenates the maximum and the mean."""
    embedding: Literal["pooled", "normalised"] = "pooled"
    """Test features before the classifier's BatchNorm or, as in CAL, after it."""
    checkpointing: bool = False
    """Compute the backbone's activations again in the backward pass, to save memory."""

    @property
    def learns_head_map(self) -> bool:
        return "head" in self.streams and self.head_map == "learned"

    @property
    def tests_on_masks(self) -> bool:
        tested = self.test_streams
        return "black" in tested or ("head" in tested and self.head_map == "mask")


@dataclass(frozen=True)
class LossConfig:
    """Weights beside the identity loss; 0 turns a loss off"""

    triplet: float = 1.0
    """Weight of each stream's triplet loss."""
    margin: float = 0.3
    """The triplet margin."""
    part: float = 0.01
    """The paper's lambda 1. Applies where the head map is learned."""
    consistency: float = 0.01
    """The paper's lambda 2. Applies between two streams or more."""
    smoothing: float = 0.0
    """Label smoothing of the identity loss."""
    cal: float = 0.0
    """Weight of the clothes-based adversarial loss, which needs outfit labels."""
    cal_from: float = 0.4167
    """The share of the run after which it starts: epoch 25 of 60."""


@dataclass(frozen=True)
class OptimizerConfig:
    """Adam and its schedule"""

    lr: float = 3.5e-4
    """The peak learning rate."""
    backbone_share: float = 1.0
    """The backbone's rate, as a share of that."""
    schedule: Literal["steps", "cosine"] = "steps"
    """After the warm-up: down at the milestones, or along a cosine to 0."""
    weight_decay: float = 0.0
    """L2 penalty."""
    warmup: float = 10.0
    """Epochs over which the rate rises from a hundredth of its peak."""
    milestones: tuple[float, ...] = (40.0, 80.0)
    """Epochs at which the rate is divided by 10."""
    span: float = 150.0
    """The epochs that warmup and milestones are written for; they scale to train.epochs."""


@dataclass(frozen=True)
class TrainConfig:
    """The loop"""

    epochs: int = 150
    """Length of the schedule."""
    max_steps: int | None = None
    """Stop early, at this step. The schedule stays."""
    seed: int = 0
    """Decides the first weights, the batches and their augmentation."""
    eval_every: int = 10
    """Epochs between validations, where there is a split for them."""
    score_test: bool = True
    """Score the test set at the end."""
    checkpoint_every: int = 1000
    """Steps between checkpoints."""
    log_every: int = 20
    """Steps between readings of the losses, the only times that the host waits for a GPU."""
    device: Device = "auto"
    """`auto` is a GPU where there is one."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware has it, else fp16 on a GPU and fp32 on a CPU."""
    compile: bool | None = None
    """Compile the step. Unset: on a GPU only."""
    deterministic: bool = False
    """Deterministic GPU kernels only: slower, and a resume is exact to the bit."""
    engine: Literal["ddp", "deepspeed"] = "ddp"
    """What keeps the ranks in step."""
    zero_stage: Literal[0, 1, 2] = 1
    """DeepSpeed shards nothing (0), Adam's state (1), or the gradients too (2)."""
    offload: bool = False
    """DeepSpeed keeps Adam on the CPU."""
    sync_batchnorm: bool | None = None
    """BatchNorm over all ranks. Unset: where a rank sees fewer than 32 samples."""
    timeout: float = 120.0
    """Seconds after which a rank that does not answer ends the job."""


@dataclass(frozen=True)
class TrackingConfig:
    """MLflow"""

    uri: str | None = field(default="auto", repr=False)  # it may hold a password
    """`auto` is $MLFLOW_TRACKING_URI, else sqlite:///mlflow.db. `null` turns tracking off."""
    experiment: str = "scnet"
    """The experiment that the run belongs to."""
    register: str | None = None
    """Add the finished model to the registry, under this name."""
    parent: str | None = None
    """The id of an MLflow run to nest this one under."""


FREE_KEYS = (
    "data.store",
    "data.decoder",
    "data.workers",
    "model.checkpointing",
    "train.max_steps",
    "train.eval_every",
    "train.score_test",
    "train.checkpoint_every",
    "train.log_every",
    "train.device",
    "train.compile",
    "train.deterministic",
    "train.engine",
    "train.zero_stage",
    "train.offload",
    "train.timeout",
    "tracking.",
)
"""Prefixes of the keys that leave the mathematics alone, and so may change when a run resumes."""


@dataclass(frozen=True)
class Config:
    data: DataConfig = field(default_factory=DataConfig)
    batch: BatchConfig = field(default_factory=BatchConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    tracking: TrackingConfig = field(default_factory=TrackingConfig)

    @property
    def size(self) -> tuple[int, int]:
        return self.data.height, self.data.width

    @property
    def trains_on_masks(self) -> bool:
        return self.model.streams != ("raw",) or self.augment.recolour > 0
