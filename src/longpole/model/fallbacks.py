"""Kernels that libraries fall back to when a fast path does not apply."""

from typing import NamedTuple


class Fallback(NamedTuple):
    pattern: str
    """Searched for in the full kernel name."""
    what: str
    fix: str
    remedy: str
    factor: float
    """What is assumed of their time once they are off the slow path."""


FALLBACKS = (
    Fallback(
        r"cutlass_\d+_(?:wmma_)?tensorop\w*_align[12]\b",
        "unaligned GEMMs, the slow fallback for a size that is no multiple of 8",
        "pad the size behind the unaligned GEMMs",
        "Pad the odd dimension, often the vocabulary, to a multiple of 64",
        # Padding GPT-2's vocabulary on an H100 gave 0.17.
        0.2,
    ),
    Fallback(
        r"(?:volta|turing|ampere)_sgemm|simt_sgemm|xmma_gemm_f32f32_f32f32_f32",
        "FP32 GEMMs that leave the tensor cores idle",
        "move the FP32 GEMMs to tensor cores",
        "Allow TF32 or use autocast, if the accuracy permits",
        0.4,
    ),
    Fallback(
        r"naive_conv_",
        "MIOpen's reference convolutions, used when no tuned kernel fits",
        "get tuned convolutions",
        "Let MIOpen search (MIOPEN_FIND_MODE=NORMAL) or install its kernel database",
        0.2,
    ),
    Fallback(
        r"\b(?:im2col|col2im|vol2col|vol2im)\w*_kernel|\bIm[23]d2Col",
        "convolutions unfolded into matrices, the fallback when no direct kernel fits",
        "get direct convolutions",
        "Check that cuDNN or MIOpen is enabled and supports this type and layout",
        0.4,
    ),
    Fallback(
        r"nchwToNhwc|nhwcToNchw|batched_transpose_",
        "layout conversions around convolutions",
        "drop the layout conversions",
        "Keep the model and its inputs in channels-last layout",
        0.1,
    ),
    Fallback(
        r"indexing_backward_kernel",
        "the sorted, serial backward pass of advanced indexing",
        "replace the advanced indexing",
        "Use index_select, gather or embedding instead of x[index]",
        0.2,
    ),
)
