import pytest


@pytest.fixture(autouse=True)
def _fresh_pytorch(monkeypatch, tmp_path_factory):
    torch = pytest.importorskip("torch", reason="the torch extra is not installed")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.manual_seed(0)
    torch.compiler.reset()
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture
def graphs(monkeypatch):
    """The operators of each graph that would have gone to Inductor, which takes seconds. They run as they are."""
    found = []

    def interpret(module, inputs, **keywords):
        found.append([str(node.target) for node in module.graph.nodes if node.op == "call_function"])
        return module.forward

    monkeypatch.setattr("autotune.torch.private.compile_fx", interpret)
    return found
