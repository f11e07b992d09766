"""The same step under DeepSpeed, which can shard Adam's state and the gradients."""

import logging
import os
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from scnet.config import Config
from scnet.data.loader import Batch
from scnet.errors import UserError, require_extra
from scnet.model.objective import Objective
from scnet.tensors import Tensors
from scnet.training.engine import MOMENTS, Engine

BUCKET = 10_000_000
"""Values in a message. DeepSpeed's own 5e8 would take a buffer of 2 GB."""


def deepspeed_config(config: Config, ranks: int) -> dict[str, Any]:
    """Precision is absent on purpose. The step has its own autocast, and DeepSpeed's `bf16`
    would cast BatchNorm and the losses too.
    """
    stage, offload = config.train.zero_stage, config.train.offload
    zero: dict[str, Any] = {"stage": stage}
    if stage:
        zero |= {
            "reduce_bucket_size": BUCKET,
            # It makes the host wait, and a compiled backward pass leaves nothing to overlap with.
            "overlap_comm": False,
            "parameter_alignment": True,  # Triton's kernels copy any weight that is off 16 bytes
        }
        # The norm serves clipping alone, and reading it makes the host wait. Offload insists on it.
        zero |= (
            {"offload_optimizer": {"device": "cpu"}} if offload else {"compute_grad_norm": False}
        )
    return {
        "train_micro_batch_size_per_gpu": config.batch.size // ranks,
        "gradient_accumulation_steps": 1,
        "gradient_clipping": 0.0,  # the default is 1
        "zero_optimization": zero,
        "timers": {"throughput": {"enabled": False}},  # it makes the host wait twice a step
        "zero_force_ds_cpu_optimizer": False,
    }


def import_deepspeed(device: torch.device) -> Any:
    require_extra("deepspeed", "deepspeed")
    os.environ["DS_ACCELERATOR"] = device.type
    os.environ["LOCAL_RANK"] = str(device.index or 0)
    logging.getLogger("DeepSpeed").disabled = True  # it logs to stdout, where results go
    warnings.filterwarnings("ignore", ".*all_gather_into_tensor", FutureWarning)  # its own call
    import deepspeed

    # scnet uses none of its extensions. Reading this table would probe them all, with warnings on
    # stdout, and on a CPU it would then spend a minute compiling one.
    vars(deepspeed.ops).setdefault("__compatible_ops__", {})["deepspeed_shm_comm"] = False
    # It would reuse the process group of an earlier run in this process, which is gone.
    deepspeed.utils.groups._WORLD_GROUP = None
    return deepspeed


class DeepSpeedEngine(Engine):
    def distribute(self, objective: Objective, config: Config) -> nn.Module:
        if objective.dtype == torch.float16:
            raise UserError(
                "The DeepSpeed engine trains in bf16 or fp32. On a GPU that has no bf16, "
                "take `--train.engine ddp` or `--train.precision fp32`."
            )
        self.sharded = config.train.zero_stage > 0
        self.deepspeed = import_deepspeed(objective.network.inputs.mean.device)
        # Its flat buffers hold plain weights. The feature maps stay channels-last.
        objective.network.backbone.to(memory_format=torch.contiguous_format)
        self.runtime, *_ = self.deepspeed.initialize(
            model=objective,
            optimizer=self.optimizer,  # the "Adam" of its config is AdamW
            config=deepspeed_config(config, objective.ranks.size),
        )
        # ZeRO looks up all groups' moments as soon as the first group has stepped, so they must
        # exist by then. Each group now holds one flat shard.
        for group in self.optimizer.param_groups if self.sharded else ():
            (shard,) = group["params"]
            zeros = {key: torch.zeros_like(shard) for key in MOMENTS}
            self.optimizer.state[shard] = zeros | {"step": shard.new_zeros(())}
        return self.runtime

    def local_losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.module.forward(*batch)  # past DeepSpeed's hooks

    def descend(self, loss: Tensor) -> None:
        self.runtime.backward(loss)
        self.runtime.step()

    def moment(self, parameter: nn.Parameter, key: str) -> Tensor:
        if not self.sharded:
            return super().moment(parameter, key)
        return self.deepspeed.utils.safe_get_full_optimizer_state(parameter, key)

    def assign(self, parameter: nn.Parameter, value: Tensor, moments: Tensors) -> None:
        if not self.sharded:
            super().assign(parameter, value, moments)
            return
        self.deepspeed.utils.safe_set_full_fp32_param(parameter, value)  # ZeRO's own copy
        for key, moment in moments.items():
            self.deepspeed.utils.safe_set_full_optimizer_state(parameter, moment, key)
