"""Random changes to a whole batch at once. Hue is left alone, since colour may be the label."""

import math

import torch
from torch.nn import functional

# The largest change at strength 1.
ROTATION = math.radians(12)
ZOOM = 0.12
SHIFT = 0.06
BRIGHTNESS = 0.2


def augment(pixels: torch.Tensor, strength: float) -> torch.Tensor:
    """Mirror, rotate, zoom, shift and brighten each image of an (n, channels, height, width) batch."""
    if strength == 0:
        return pixels
    height, width = pixels.shape[2:]
    mirror, angle, zoom, x, y, gain = strength * (2 * torch.rand(6, len(pixels), device=pixels.device) - 1)
    mirror = torch.where(mirror < 0, -1, 1)
    cos, sin = torch.exp(ZOOM * zoom) * torch.stack([(ROTATION * angle).cos(), (ROTATION * angle).sin()])
    # The grid runs from -1 to 1 along both sides, whatever their lengths.
    aspect = height / width
    matrices = torch.stack(
        [mirror * cos, -sin * aspect, 2 * SHIFT * x, mirror * sin / aspect, cos, 2 * SHIFT * y], dim=1
    )
    grid = functional.affine_grid(matrices.view(-1, 2, 3), list(pixels.shape), align_corners=False)
    moved = functional.grid_sample(pixels.float(), grid, padding_mode="reflection", align_corners=False)
    # No clipping at white, which would change the ratios between channels.
    return moved * torch.exp(BRIGHTNESS * gain).view(-1, 1, 1, 1)
