"""The registered model as MLflow calls it: encoded images in, embeddings out."""

import json
from pathlib import Path
from typing import Any

import torch
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.pyfunc import PythonModel

from .cuda import gpu_problem
from .images import BadFileError
from .model_file import read_model


class Served(PythonModel):
    _skip_type_hint_validation = True  # the signature is given, not inferred

    def load_context(self, context: Any) -> None:
        if problem := gpu_problem():
            raise RuntimeError(f"{problem}\nTo serve on the CPU, set CUDA_VISIBLE_DEVICES=-1.")
        device = "cuda" if torch.cuda.is_available() else "cpu"
        encoder, *_ = read_model(Path(context.artifacts["weights"]))
        self.encoder = encoder.tuned_for(device)

    def predict(self, context: Any, model_input: Any, params: Any = None) -> Any:
        files = [bytes(file or b"") for file in model_input["image"]]
        try:
            return self.encoder.embed(files)
        except BadFileError as error:
            raise BadImageError(str(error)) from None

    predict.__annotations__.clear()  # MLflow would take them for the model's signature


class BadImageError(MlflowException):
    """A 400. The server's own answer would repeat the request, pictures and all."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, INVALID_PARAMETER_VALUE)
        self.cause = cause

    def serialize_as_json(self) -> str:
        return json.dumps({"error_code": self.error_code, "message": self.cause})
