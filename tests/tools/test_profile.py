import pytest

from glassnet import sym
from glassnet.tools import cli


@pytest.fixture
def model(tmp_path):
    net = sym.FullyConnected(sym.var("data"), num_hidden=8, name="fc\x1b")
    sym.softmax(sym.relu(net, name="act"), name="out").save(str(tmp_path / "net.json"))
    return str(tmp_path / "net.json")


def test_each_kernel_is_listed_with_its_nodes_even_beside_a_monitor(model, capsys):
    assert cli.main(["run", model, "--shape=2,3", "--profile", "--runs=2", "--monitor"]) == 0
    _, _, kernels, summary = capsys.readouterr().out.split("\n\n")
    heading, product, softmax = kernels.splitlines()
    assert heading.split() == ["algorithm", "launches", "ms", "share", "GFLOP/s", "GB/s", "nodes"]
    assert product.startswith("matmul") and product.endswith("fc\\x1b, act")
    assert softmax.endswith("out")
    assert summary.splitlines()[-1].split()[:2] == ["total", "2"] and "100.0%" in summary


def test_the_number_of_runs_is_positive(model, capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", model, "--profile", "--runs=0"])
    assert "0 is not positive" in capsys.readouterr().err
