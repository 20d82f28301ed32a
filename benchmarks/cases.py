"""The fixed cases, at the sizes for a GPU. A CPU runs `case.shrunk(CPU_DIVISOR)`."""

from benchmarks.operations import (
    Case,
    Fold,
    Interpolate,
    Pad,
    Resize,
    Unfold,
    Unshuffle,
    Upsample,
)

CPU_DIVISOR = 4
F32, BF16 = "float32", "bfloat16"


def even_pad(rank: int, mode: str, width: int) -> Pad:
    return Pad(mode, ((width, width),) * rank)


def even_windows(
    rank: int, size: int, stride: int = 1, dilation: int = 1, pad: int = 0, mode: str = "constant"
) -> Unfold:
    return Unfold((size,) * rank, (stride,) * rank, (dilation,) * rank, even_pad(rank, mode, pad))


_CAUSAL = Pad("edge", ((2, 0), (1, 1), (1, 1)))

CASES = (
    Case(even_pad(3, "reflect", 1), (4, 32, 64, 96, 96), F32, "first"),
    Case(_CAUSAL, (1, 128, 17, 256, 256), BF16, "first"),
    Case(even_pad(3, "wrap", 2), (4, 32, 64, 96, 96), F32, "first"),
    Case(even_pad(3, "constant", 1), (4, 32, 64, 96, 96), F32, "first"),
    Case(even_pad(3, "wrap", 2), (2, 96, 96, 96, 32), F32, "last"),
    Case(even_pad(3, "reflect", 1), (4, 64, 96, 96, 64), BF16, "last"),
    Case(_CAUSAL, (1, 17, 256, 256, 128), BF16, "last"),
    Case(even_pad(2, "reflect", 1), (64, 256, 64, 64), F32, "first"),
    Case(even_pad(2, "reflect", 3), (64, 512, 512, 3), F32, "last"),
    Case(even_pad(2, "wrap", 2), (2, 72, 721, 1440), BF16, "first"),
    Case(even_pad(2, "reflect", 8), (1, 1, 8192, 8192), F32, "first"),
    Case(even_pad(1, "reflect", 3), (32, 64, 22050), F32, "first"),
    Case(even_windows(2, 3, pad=1), (64, 64, 56, 56), F32, "first"),
    Case(even_windows(2, 3, pad=1), (128, 64, 56, 56), BF16, "first"),
    Case(even_windows(2, 3, stride=2, pad=1), (512, 192, 28, 28), BF16, "first"),
    Case(even_windows(2, 7, stride=4, pad=2), (256, 3, 224, 224), F32, "first"),
    Case(even_windows(2, 16, stride=16), (1024, 3, 224, 224), BF16, "first"),
    Case(even_windows(2, 3, dilation=2, pad=2), (16, 128, 65, 65), F32, "first"),
    Case(even_windows(2, 8), (1, 3, 768, 768), F32, "first"),
    Case(even_windows(2, 3, pad=1), (128, 56, 56, 64), BF16, "last"),
    Case(even_windows(2, 7, pad=3), (32, 28, 28, 64), F32, "last"),
    Case(even_windows(2, 3, pad=1, mode="reflect"), (16, 128, 128, 32), F32, "last"),
    Case(even_windows(3, 3, pad=1), (2, 16, 48, 48, 48), F32, "first"),
    Case(even_windows(1, 400, stride=160), (64, 480000, 1), F32, "last"),
    Case(Unshuffle((2, 2)), (16, 64, 256, 256), F32, "first"),
    Case(Unshuffle((4, 4)), (32, 3, 1080, 1920), BF16, "first"),
    Case(Unshuffle((2, 2)), (32, 256, 256, 64), BF16, "last"),
    Case(Upsample((2, 2, 2)), (2, 64, 48, 48, 48), F32, "first"),
    Case(Upsample((2, 2, 2)), (4, 48, 48, 48, 64), BF16, "last"),
    Case(Upsample((1, 2, 2)), (1, 256, 9, 128, 128), BF16, "first"),
    Case(Upsample((2, 2)), (32, 256, 64, 64), BF16, "first"),
)

# Blending tiles, and resizing by ratios that are not whole.
EXTRA_CASES = (
    Case(Fold(even_windows(2, 3, pad=1), "mean"), (64, 64, 56, 56), F32, "first"),
    Case(Fold(even_windows(2, 64, stride=32), "mean", True), (16, 1024, 1024, 3), F32, "last"),
    Case(Fold(even_windows(3, 32, stride=16), "mean", True), (4, 4, 128, 128, 128), BF16, "first"),
    Case(Fold(even_windows(1, 400, stride=160), "sum", True), (64, 480080, 1), F32, "last"),
    Case(Resize((384, 384), "center"), (128, 3, 224, 224), F32, "first"),
    Case(Resize((720, 1280), "center"), (32, 1080, 1920, 3), "uint8", "last"),
    Case(Resize((100, 167), "floor"), (16, 256, 50, 84), BF16, "first"),
    Case(Resize((64, 80, 80), "floor"), (4, 40, 48, 48, 32), BF16, "last"),
)

RESIZE_CASES = (
    Case(Interpolate((256, 256)), (4, 128, 128, 128), F32, "first"),
    Case(Interpolate((256, 256)), (8, 128, 128, 128), BF16, "last"),
    Case(Interpolate((259, 259), corners=True), (2, 128, 148, 148), F32, "first"),
    Case(Interpolate((512, 512)), (2, 150, 128, 128), BF16, "first"),
    Case(Interpolate((512, 1024), corners=True), (4, 64, 128, 19), F32, "last"),
    Case(Interpolate((96, 96, 96)), (1, 32, 48, 48, 48), F32, "first"),
    Case(Interpolate((96, 96, 96)), (2, 48, 48, 48, 32), BF16, "last"),
    Case(Interpolate((224, 224), antialias=True), (8, 1080, 1920, 3), F32, "last"),
    Case(Interpolate((256, 256), "cubic", antialias=True), (8, 3, 1024, 1024), F32, "first"),
    Case(Interpolate((1080, 1920), "cubic"), (8, 3, 270, 480), F32, "first"),
    Case(Interpolate((6, 6), "pool"), (16, 512, 60, 60), F32, "first"),
    Case(Interpolate((8000,)), (16, 128, 2000), F32, "first"),
)
