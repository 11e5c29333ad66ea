"""A model's head: which of its numbers are class scores, and which layer's input is the embedding."""

from fairfer_lib.core.network import Branching, Headless, Reading, Tapped, named_tensors, tapped
from fairfer_lib.core.trial import tried as ready

__all__ = ["Branching", "Headless", "Reading", "Tapped", "named_tensors", "ready", "tapped"]
