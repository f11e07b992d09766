"""Every config key, with its meaning. The defaults are the paper's recipe."""

from dataclasses import dataclass, field
from typing import Literal

from scnet.config import bounds
from scnet.config.own_code import OwnCode, OwnLoss

Stream = Literal["raw", "head", "black"]
Decoder = Literal["auto", "dali", "torchvision"]
Device = Literal["auto", "cuda", "cpu"]
Precision = Literal["auto", "bf16", "fp16", "fp32"]

DEFAULT_PARSER = "mattmdjaga/segformer_b2_clothes"


@dataclass(frozen=True)
class DataConfig:
    """Where the images come from"""

    store: tuple[str, ...] | str | None = None
    """The folder that `scnet prepare` wrote, or several to train on together."""
    height: bounds.Side = 384
    """Height of the model's input."""
    width: bounds.Side = 192
    """Width of the model's input."""
    holdout: bounds.Part = 0.0
    """Share of the training identities kept for validation."""
    decoder: Decoder = "auto"
    """`auto` is DALI where it is installed."""
    workers: bounds.Threads = 4
    """Decoding threads of each rank."""

    @property
    def stores(self) -> tuple[str, ...]:
        return (self.store,) if isinstance(self.store, str) else self.store or ()


@dataclass(frozen=True)
class BatchConfig:
    """The global batch"""

    identities: bounds.People = 4
    """Identities in a batch."""
    instances: bounds.Instances = 8
    """Images of each identity in a batch."""
    fit: bool = False
    """Change that shape, at the same size, where the data has too few people or images of each."""

    @property
    def size(self) -> int:
        return self.identities * self.instances


@dataclass(frozen=True)
class AugmentConfig:
    """Augmentation"""

    flip: bounds.Share = 0.5
    """Chance of mirroring."""
    crop: bounds.Share = 0.5
    """Chance of enlarging by 1.125 and cutting back to size."""
    erase: bounds.Share = 0.5
    """Chance of erasing a box."""
    recolour: bounds.Share | Literal["auto"] = 0.0
    """Chance of giving garments new colours, through the mask. `auto` is 0.75 for data that has
    masks and changes of clothes, and 0 for other data."""
    jitter: bounds.Part = 0.0
    """Brightness and contrast change by up to this share, and colour by less."""
    shift_hues: bool = False
    """Give upper and lower bodies other colours, as new people for distillation."""
    extra: dict[str, OwnCode] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class ModelConfig:
    """The network"""

    backbone: str = "resnet50.tv_in1k"
    """A CNN or a ViT of timm's."""
    pretrained: bool = True
    """Start from the backbone's published weights."""
    weights: str | None = None
    """A .safetensors or .pth file to take those from, in place of the hub."""
    init: str | None = None
    """A trained model to fine-tune."""
    teacher: str | None = None
    """A trained model to distil: this one learns to give its embeddings."""
    method: OwnCode | None = None
    streams: tuple[Stream, ...] = ("raw", "head", "black")
    """The streams that are trained."""
    test_streams: tuple[Stream, ...] = ("raw",)
    """The streams whose features, concatenated, are the embedding."""
    head_map: Literal["learned", "mask"] = "learned"
    """Where the head stream gets its map."""
    classifier: Literal["bgap", "bnneck", "linear"] = "bgap"
    """BatchNorm before the mean pooling (bgap), after any pooling (bnneck), or none (linear)."""
    classifier_bias: bool = True
    """Whether the classifiers have a bias."""
    classifier_std: bounds.Rate | None = None
    """Standard deviation of their first weights. Unset: torch's default."""
    concatenate: bool = False
    """One classifier on all streams' features, in place of one for each."""
    pooling: Literal["avg", "max+avg", "gem", "token"] = "avg"
    """The mean, the maximum beside the mean (CAL's), the cubic mean, or a ViT's class token."""
    stripes: bounds.Layers = 0
    """Horizontal stripes of the raw map, each with its own classifier and part of the embedding."""
    embedding: Literal["pooled", "normalised"] = "pooled"
    """Test features before the classifier's BatchNorm or, as in CAL, after it."""
    frozen_blocks: bounds.Layers = 0
    """The backbone's first blocks that do not train. From 1 up, its stem is frozen too."""
    patch_dropout: bounds.Part = 0.0
    """Share of a ViT's patches left out in training. With masks, background goes first."""
    black_patches: bounds.Share = 1.0
    """Share of those patches that a ViT's black stream gets. Head and skin come first."""
    drop_path: bounds.Part = 0.0
    """Chance of skipping the backbone's last block. It falls to 0 at the first."""
    checkpointing: bool = False
    """Compute the backbone's activations again in the backward pass, to save memory."""

    @property
    def learns_head_map(self) -> bool:
        return "head" in self.streams and self.head_map == "learned"


@dataclass(frozen=True)
class LossConfig:
    """Weights beside the identity loss; 0 turns a loss off"""

    triplet: bounds.Weight = 1.0
    """Weight of each stream's triplet loss."""
    margin: bounds.Weight = 0.3
    """The triplet margin."""
    soft_margin: bool = False
    """The soft-margin triplet loss, on features at their own length. It has no margin."""
    contrastive: bounds.Weight = 0.0
    """Weight of each stream's supervised contrastive loss."""
    temperature: bounds.Rate = 0.07
    """The contrastive loss's temperature."""
    softmax_margin: bounds.Share | None = None
    """Makes the identity loss CosFace's: logits are cosines, with this taken off the true one."""
    softmax_scale: bounds.Scale = 16.0
    """What those cosines are multiplied by."""
    part: bounds.Weight = 0.01
    """The paper's lambda 1. Applies where the head map is learned."""
    consistency: bounds.Weight = 0.01
    """The paper's lambda 2. Applies between two streams or more."""
    smoothing: bounds.Share = 0.0
    """Label smoothing of the identity loss."""
    cal: bounds.Weight = 0.0
    """Weight of the clothes-based adversarial loss, which needs outfit labels."""
    cal_from: bounds.Share = 0.4167
    """The share of the run after which it starts: epoch 25 of 60."""
    extra: dict[str, OwnLoss] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class OptimizerConfig:
    """The optimiser and its schedule"""

    name: str = "adam"
    """One of timm's optimisers, such as adam, adamw, sgd (Nesterov's) or momentum (classical)."""
    lr: bounds.Rate = 3.5e-4
    """The peak learning rate."""
    backbone_share: bounds.Share | None = None
    """The backbone's rate, as a share of that. Unset: 1, but a pretrained ViT gets 5e-5 at most."""
    layer_decay: bounds.Share = 1.0
    """Each block of the backbone gets this share of the next block's rate."""
    weight_decay: bounds.Weight = 0.0
    """An L2 penalty or, with adamw, decoupled decay."""
    decay_norms: bool = True
    """Whether weight decay also applies to norms, biases and position embeddings."""
    average: bounds.Share = 0.0
    """Decay of a moving average of the weights, such as 0.99. The average is the model."""
    schedule: Literal["steps", "cosine"] = "steps"
    """After the warm-up: down at the milestones, or along a cosine."""
    floor: bounds.Share = 0.0
    """Where the cosine ends, as a share of the peak."""
    warmup: bounds.Weight = 10.0
    """Epochs over which the rate rises from a hundredth of its peak."""
    milestones: tuple[float, ...] = (40.0, 80.0)
    """Epochs at which the rate is divided by 10."""
    span: bounds.Scale = 150.0
    """The run length that warmup and milestones are written for. With span 150 and train.epochs
    30, a milestone of 40 falls at epoch 8."""


@dataclass(frozen=True)
class TrainConfig:
    """The loop"""

    epochs: bounds.Count | None = 150
    """Length of the schedule. `50%` is half of what the presets before it say."""
    steps: bounds.Count | None = None
    """Length of the schedule in steps, in place of epochs."""
    accumulate: bounds.Instances = 1
    """Micro-batches that each batch is split into, to save memory. BatchNorm and triplet mining
    then see one micro-batch at a time."""
    max_steps: bounds.Count | None = None
    """Stop early, at this step. The schedule stays."""
    seed: bounds.Seed = 0
    """Decides the first weights, the batches and their augmentation."""
    eval_every: bounds.Count = 10
    """Epochs between validations, where there is a split for them."""
    score_test: bool = True
    """Score the test set at the end."""
    checkpoint_every: bounds.Count = 1000
    """Steps between checkpoints."""
    log_every: bounds.Count = 20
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
    """DeepSpeed shards nothing (0), the optimiser's state (1), or the gradients too (2)."""
    offload: bool = False
    """DeepSpeed keeps the optimiser on the CPU."""
    sync_batchnorm: bool | None = None
    """BatchNorm over all ranks. Unset: where a rank sees fewer than 32 samples."""
    timeout: bounds.Seconds = 120.0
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
    def own_code(self) -> list[OwnCode]:
        named = self.model.method, *self.loss.extra.values(), *self.augment.extra.values()
        return [code for code in named if code]

    def schedule_length(self, steps_per_epoch: int) -> int:
        return (self.train.epochs or 0) * steps_per_epoch or self.train.steps or 1
