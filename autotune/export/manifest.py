"""A bundle's Plans as JSON, for those who launch the kernels from their own code."""

from collections.abc import Mapping
from typing import Any

from autotune.export.targets import Target
from autotune.plans.plan import Argument, Buffer, Image, Launch, Plan, Program, Variable


def device_of(target: Target) -> dict[str, str]:
    return {"device": target.name, "driver": "" if target.portable_for else target.facts.driver}


def of_target(target: Target, verified: bool) -> dict[str, Any]:
    return device_of(target) | {"portable": bool(target.portable_for), "verified": verified}


def of_plan(plan: Plan, files: Mapping[Program, str]) -> dict[str, Any]:
    return {
        "buffers": list(map(_buffer, plan.buffers)),
        "prepare": [_launch(launch, files) for launch in plan.prepare],
        "launches": [_launch(launch, files) for launch in plan.launches],
    }


def _launch(launch: Launch, files: Mapping[Program, str]) -> dict[str, Any]:
    return {
        "file": files[launch.program],
        "options": launch.program.options,
        "kernel": launch.kernel,
        "global": launch.global_size,
        "local": launch.items,
        "arguments": list(map(_argument, launch.arguments)),
    }


def _buffer(buffer: Buffer) -> dict[str, Any]:
    texture = buffer.texture
    return {
        "name": buffer.name,
        "role": buffer.role.name.lower(),
        "bytes": buffer.size,
        "data": buffer.data.hex() or None,
        "image": texture and {"width": texture.width, "height": texture.height, "lane_bytes": texture.lane_bytes},
        "region": buffer.region and {"arena": buffer.region.arena, "offset": buffer.region.offset},
    }


def _argument(value: Argument) -> dict[str, Any]:
    match value:
        case str():
            return {"buffer": value}
        case bytes():
            return {"value": value.hex()}
        case Variable():
            return {"variable": value.name}
        case Image(buffer, texels, components, component_bytes):
            return {"view": {"buffer": buffer, "texels": texels, "lanes": components, "lane_bytes": component_bytes}}
