"""Writes chosen Plans as a bundle that a C program can use without Python."""

from autotune.export.bundle import Bundle
from autotune.export.folder import write
from autotune.export.model_bundle import ModelBundle
from autotune.export.targets import Target, device_target, portable_targets

__all__ = ["Bundle", "ModelBundle", "Target", "device_target", "portable_targets", "write"]
