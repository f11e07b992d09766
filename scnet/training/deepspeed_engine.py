"""The same step under DeepSpeed, which can shard the optimiser's state and the gradients.

All uses of DeepSpeed's private names are in this file.
"""

import logging
import os
import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from scnet.config import Config
from scnet.data.loading.batch import Batch
from scnet.errors import UserError, require_extra
from scnet.runtime.tensors import Tensors
from scnet.training.engine import Engine
from scnet.training.optimizer import OptimizerState, assign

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
        "train_micro_batch_size_per_gpu": config.batch.size // ranks // config.train.accumulate,
        "gradient_accumulation_steps": config.train.accumulate,
        "gradient_clipping": 0.0,  # the default is 1
        "zero_optimization": zero,
        "timers": {"throughput": {"enabled": False}},  # it makes the host wait twice a step
        "zero_allow_untested_optimizer": True,  # `check_optimizer` has tested it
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


class ShardedState(OptimizerState):
    """Under ZeRO each parameter group is one flat shard. This reads and writes whole tensors."""

    def __init__(self, plain: OptimizerState, utils: Any) -> None:
        """Must be made before ZeRO takes the optimiser."""
        super().__init__(plain.optimizer, plain.parameters)
        groups = self.optimizer.param_groups
        self.group_of = {p: number for number, group in enumerate(groups) for p in group["params"]}
        self.utils = utils

    def shard_state(self, parameter: nn.Parameter) -> tuple[dict[str, Any], list[str]]:
        """The state of the parameter's shard, and its keys that have a value for each weight."""
        (shard,) = self.optimizer.param_groups[self.group_of[parameter]]["params"]
        state = self.optimizer.state[shard]
        return state, [k for k, v in state.items() if getattr(v, "shape", None) == shard.shape]

    def read(self, parameter: nn.Parameter) -> dict[str, Any]:
        state, sharded = self.shard_state(parameter)
        return state | {k: self.utils.safe_get_full_optimizer_state(parameter, k) for k in sharded}

    def write(self, parameter: nn.Parameter, saved: Tensors) -> None:
        self.utils.safe_set_full_fp32_param(parameter, parameter.detach())  # ZeRO's own copy
        state, sharded = self.shard_state(parameter)
        for key in sharded:
            value = saved[key] if key in saved else torch.zeros_like(parameter)
            self.utils.safe_set_full_optimizer_state(parameter, value, key)
        for key in saved.keys() - sharded:
            assign(state, key, saved[key])


class DeepSpeedEngine(Engine):
    def distribute(self) -> nn.Module:
        if self.method.dtype == torch.float16:
            raise UserError(
                "The DeepSpeed engine trains in bf16 or fp32. On a GPU that has no bf16, "
                "take `--train.engine ddp` or `--train.precision fp32`."
            )
        self.deepspeed = import_deepspeed(self.device)
        self.must_link = self.config.train.zero_stage > 0
        if self.must_link:
            self.optimizer_state = ShardedState(self.optimizer_state, self.deepspeed.utils)
        # Its flat buffers hold plain weights. The feature maps stay channels-last.
        self.method.to(memory_format=torch.contiguous_format)
        self.runtime, *_ = self.deepspeed.initialize(
            model=self.method,
            optimizer=self.optimizer,  # the "Adam" of its config is AdamW
            config=deepspeed_config(self.config, self.method.ranks.size),
        )
        return self.runtime

    def no_sync(self) -> AbstractContextManager[object]:
        return nullcontext()  # DeepSpeed counts the micro-batches itself

    def local_losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.method.forward(batch)  # past DeepSpeed's hooks

    def backward_and_step(self, loss: Tensor, is_last: bool) -> None:
        self.runtime.backward(loss)
        self.runtime.step()
        if is_last and self.must_link:
            # ZeRO links weights to their state once the first group has stepped, when the other
            # groups have no state yet.
            self.runtime.optimizer._hp_optimizer_states_linked = self.must_link = False
            self.runtime.optimizer._lazy_init_hp_params_optimizer_state()
