"""A device's facts as 7d1894e knew them, under which its results were stored.

A database cannot be rewritten for these, since only the device itself can tell what was missing.
"""

from dataclasses import replace

from autotune.plans.facts import RELEASE, Facts


def without_release(facts: Facts) -> Facts:
    """The facts with only the version that the driver reports, and not a Mali or Apple driver's release."""
    return replace(facts, driver=facts.driver.partition(RELEASE)[0])


def with_default_registers(facts: Facts) -> Facts:
    """The facts with the subgroup size and the registers that were assumed for every device."""
    return replace(facts, subgroup_size=32, register_file=2**16, max_registers=255)
