"""The names that code outside the package builds on. docs/extending.md has examples."""

from scnet.data.labels import Label
from scnet.data.loading.augment import Augmentation
from scnet.data.loading.batch import Batch
from scnet.data.prepare.layouts.records import Layout, Problem, Record
from scnet.data.protocol import Protocol, Setting
from scnet.methods.base import Method, Outputs, Setup
from scnet.methods.scnet import SCNet
from scnet.methods.single_view import SingleView
from scnet.model.classifier import Classifier
from scnet.model.losses import contrastive_loss, triplet_loss
from scnet.runtime.pooling import Features, pool, pool_stripes

__all__ = [
    "Augmentation",
    "Batch",
    "Classifier",
    "Features",
    "Label",
    "Layout",
    "Method",
    "Outputs",
    "Problem",
    "Protocol",
    "Record",
    "SCNet",
    "Setting",
    "Setup",
    "SingleView",
    "contrastive_loss",
    "pool",
    "pool_stripes",
    "triplet_loss",
]
