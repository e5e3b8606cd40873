import pytest

from glassnet.graph.network import shape_inference


@pytest.fixture
def traces(monkeypatch):
    """A list that grows whenever shapes are inferred, which all tracing and compiling does."""
    seen, original = [], shape_inference.ShapeInference.__init__

    def counted(self, network, *args):
        seen.append(network)
        original(self, network, *args)

    monkeypatch.setattr(shape_inference.ShapeInference, "__init__", counted)
    return seen
