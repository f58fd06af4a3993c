"""Finds devices and their facts."""

from autotune.devices.discovery import Device, choose_device, device_of, list_devices

__all__ = ["Device", "choose_device", "device_of", "list_devices"]
