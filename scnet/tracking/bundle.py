"""A model as an MLflow model folder that needs nothing of scnet but the code inside it."""

import hashlib
import io
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema, TensorSpec
from PIL import Image

from scnet import runtime
from scnet.model.saved import FILE_NAME, Model

REQUIREMENTS = (
    "mlflow",
    "numpy",
    "pandas",
    "pillow",
    "safetensors",
    "timm",
    "torch",
    "torchvision",
)
ENTRY = """\
from mlflow.models import set_model

from {package}.served import Served

set_model(Served())
"""


def write_bundle(model: Model, scratch: Path, metadata: dict[str, Any], files: list[Path]) -> Path:
    """Returns the folder, which lies in `scratch`. `files` go along as they are."""
    home = Path(runtime.__file__).parent
    # Named for its contents, so that models of different releases can share one process.
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(home.rglob("*.py"))))).hexdigest()
    package = f"scnet_runtime_{digest[:12]}"
    shutil.copytree(home, scratch / package, ignore=shutil.ignore_patterns("__pycache__"))
    (scratch / "entry.py").write_text(ENTRY.format(package=package))
    model.encoder_only().save(scratch / FILE_NAME)

    Image.new("RGB", model.size[::-1], "grey").save(example := io.BytesIO(), "PNG")
    embeddings = TensorSpec(np.dtype(np.float32), (-1, model.encoder.length))
    before = list(sys.path)
    sys.path.append(str(scratch))  # MLflow runs the entry before it has copied the code
    try:
        mlflow.pyfunc.save_model(
            str(scratch / "model"),
            python_model=str(scratch / "entry.py"),
            code_paths=[str(scratch / package)],
            artifacts={"weights": str(scratch / FILE_NAME)}
            | {path.name: str(path) for path in files},
            signature=ModelSignature(Schema([ColSpec("binary", "image")]), Schema([embeddings])),
            input_example=pd.DataFrame({"image": [example.getvalue()]}),
            pip_requirements=[
                f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS
            ],
            metadata=metadata,
        )
    finally:
        sys.path[:] = before
    return scratch / "model"
