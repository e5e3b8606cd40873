import pytest

from glassnet import sym
from glassnet.tools import cli


@pytest.fixture
def model(tmp_path):
    net = sym.FullyConnected(sym.var("data"), num_hidden=8, name="fc\x1b")
    sym.softmax(sym.relu(net, name="act"), name="out").save(str(tmp_path / "net.json"))
    return str(tmp_path / "net.json")


def test_each_kernel_is_listed_with_its_nodes_even_beside_a_monitor(model, capsys):
    assert cli.main(["run", model, "--shape=2,3", "--profile", "--sort=plan", "--monitor"]) == 0
    _, _, kernels, summary = capsys.readouterr().out.split("\n\n")
    heading, product, softmax = kernels.splitlines()
    assert heading.split() == ["algorithm", "launches", "ms", "share", "GFLOP/s", "GB/s", "nodes"]
    assert product.startswith("matmul") and product.endswith("fc\\x1b, act")
    assert softmax.endswith("out")
    assert summary.splitlines()[-1].split()[:2] == ["total", "2"] and "100.0%" in summary


def test_the_slowest_come_first_and_modules_add_up(tmp_path, capsys):
    net = sym.var("data")
    for module, width in {"m.a.small": 8, "m.a.wide": 512, "m.b": 64, "end": 2}.items():
        net = sym.FullyConnected(net, num_hidden=width, attr={"__module__": module})
    net.save(path := str(tmp_path / "net.json"))
    assert cli.main(["run", path, "--shape=64,16", "--profile", "--runs=1"]) == 0
    _, kernels, modules, summary = (x.splitlines() for x in capsys.readouterr().out.split("\n\n"))
    times = {line.split()[-1]: float(line.split()[3]) for line in kernels[1:]}
    assert len(kernels) == 5 and list(times.values()) == sorted(times.values(), reverse=True)
    sums = {line.split()[2]: float(line.split()[0]) for line in modules[1:]}
    assert {name: sums[name] for name in times} == times
    assert sums["m.a"] == pytest.approx(sums["m.a.small"] + sums["m.a.wide"], abs=2e-4)
    assert sums["m"] + sums["end"] == pytest.approx(float(summary[-1].split()[2]), abs=2e-4)
    assert (sums["m"] >= sums["end"]) == (next(iter(sums)) == "m")
    assert any(line.endswith("%      m.a.wide") for line in modules)


def test_the_number_of_runs_is_positive(model, capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", model, "--profile", "--runs=0"])
    assert "0 is not positive" in capsys.readouterr().err
