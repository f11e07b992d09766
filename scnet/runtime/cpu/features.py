"""What this CPU can do."""

import torch

AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
"""oneDNN, behind torch's convolutions, uses it on any CPU. MKL, behind `@`, does not on AMD's."""

HAS_BF16 = AVX512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
