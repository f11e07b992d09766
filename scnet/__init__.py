"""Distributed training of SCNet for cloth-changing person re-identification."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
