"""A problem that is no convolution needs only `Tunable` and a `Reference`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS, sources
from autotune.algorithms.builder import plain_launch
from autotune.checking import ReferenceChecker, reference_of
from autotune.checking.noise import Noise
from autotune.checking.reference import Reference
from autotune.common.errors import AutotuneError
from autotune.devices import Device
from autotune.plans.outcome import Failure
from autotune.plans.plan import Buffer, Plan, Role
from autotune.problems.limits import Limits
from autotune.problems.operand import Operand
from autotune.problems.tunable import Traits, Tunable
from autotune.selection import Selector
from autotune.selection.similarity import problem_distance
from autotune.store import Store
from tests.helpers import GPU, measured, shape


@dataclass(frozen=True, kw_only=True)
class Product(Tunable):
    m: int
    k: int
    n: int

    def shape(self):
        return {"m": self.m, "k": self.k, "n": self.n}

    @property
    def operands(self):
        extents = {"input": (self.m, self.k), "weights": (self.k, self.n), "output": (self.m, self.n)}
        return {name: Operand(sizes, self.dtype) for name, sizes in extents.items()}

    @property
    def flops(self):
        return 2 * self.m * self.k * self.n

    @property
    def traits(self):
        return Traits(("product",), self.m, self.m, self.k, self.n, 1, {})


def product_plan(problem, facts, terms):
    defines = {"M": problem.m, "K": problem.k, "N": problem.n, "TERMS": terms}
    program = sources.program(Path(__file__).with_name("product.cl"), defines)
    roles = {"input": Role.INPUT, "weights": Role.WEIGHTS, "output": Role.OUTPUT}
    buffers = tuple(Buffer(name, roles[name], operand.bytes) for name, operand in problem.operands.items())
    return Plan(buffers, (), (plain_launch(program, "product", problem.elements["output"], facts, *roles),))


@reference_of.register(Product)
class ProductReference(Reference):
    @property
    def noise(self):
        sizes, floats = self.problem.elements, self.problem.number_type
        return {name: Noise(sizes[name], seed, 1.0, floats) for seed, name in enumerate(("input", "weights"))}

    def plan(self):
        return product_plan(self.problem, self.facts, self.problem.k)

    def exact(self, index):
        (row, column), terms = divmod(index, self.problem.n), np.arange(self.problem.k)
        x, w = self.noise["input"], self.noise["weights"]
        return x.at(row * self.problem.k + terms) @ w.at(terms * self.problem.n + column)


PRODUCT = Product(m=7, k=9, n=5)


def test_it_is_checked(device):
    with device.runner() as runner:
        checker = ReferenceChecker(runner, PRODUCT, device.facts)

        def error(terms):
            checker.load("plan", product_plan(PRODUCT, device.facts, terms))
            checker.run_poisoned("plan")
            return max(checker.check("plan"), checker.check_structured("plan"))

        assert error(9) < 1e-6
        with pytest.raises(Failure, match=r"wrong: .* over the budget"):
            error(8)


def test_it_is_stored_compared_and_given_to_no_convolution(db):
    store, layer = Store.create(db), shape("1,9,1,7,5,1,1")
    store.add(PRODUCT, GPU, [trial := measured(ALGORITHMS["direct"].configure(layer, {}, GPU), 1.0)])
    assert ([one.measurement for one in store.winners(PRODUCT, GPU)], store.winners(layer, GPU)) == ([trial], [])
    assert (problem_distance(PRODUCT, Product(m=7, k=18, n=5)), problem_distance(PRODUCT, layer)) == (1, np.inf)
    with pytest.raises(AutotuneError, match="no kernel computes"):
        Selector(Device(0, None, GPU), Limits(), None, None).select(PRODUCT)
