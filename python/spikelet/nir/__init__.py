"""Imports and exports networks in the Neuromorphic Intermediate Representation, whose times are in seconds."""

from ._export import to_nir
from ._import import from_nir

__all__ = ["from_nir", "to_nir"]
