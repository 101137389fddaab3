"""Where a model runs, and in what precision."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import torch

Precision = Literal["fp32", "bf16", "int8"]  # Only sentence models take int8: it blurs a ranking by loss.
LossPrecision = Literal["fp32", "bf16 head", "bf16"]


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    precision: Precision = "fp32"


def float_type(precision: Precision) -> torch.dtype:
    import torch

    return torch.bfloat16 if precision == "bf16" else torch.float32


def devices() -> list[str]:
    """What this machine has, with one entry for each GPU."""
    import torch

    return ["cuda"] * torch.cuda.device_count() + ["mps"] * torch.backends.mps.is_available() + ["cpu"]


def fastest_precision(device: str, with_int8: bool = False) -> Precision:
    """bf16 only where the processor has instructions for it; emulated, it is slower than fp32."""
    import torch

    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if device == "mps":
        return "fp32"
    features = torch.cpu.get_capabilities()
    if features.get("avx512_bf16") or features.get("amx_bf16"):
        return "bf16"
    return "int8" if with_int8 and features.get("avx2") and torch.backends.mkldnn.is_available() else "fp32"
