import numpy as np
import pytest

import glassnet as mx
from glassnet import debug, nd, sym


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recorded(path, names=("first", "second", "third"), shift=0.0, x=(1, np.nan, 3)):
    net = sym.square(sym.var("x"), name=names[0])
    net = sym.elemwise_mul(net + shift, sym.var("x"), name=names[1])
    executor = sym.negative(net, name=names[2]).simple_bind(mx.cpu(), x=(len(x),))
    with debug.record(executor, path, "(?!_plus)"):
        executor.forward(is_train=True, x=nd.array(x))
        executor.backward()
    return path


def test_a_recording_has_each_tensor_once_forward_and_backward():
    with np.load(recorded("a.npz")) as saved:
        assert saved.files[:5] == [
            "x", "first_output", "second_output", "third_output", "third_backward_input0",
        ]  # fmt: skip
        np.testing.assert_array_equal(saved["second_output"], [1, np.nan, 27])
        np.testing.assert_array_equal(saved["first_backward_output"], [-2, np.nan, -18])


def test_the_first_node_that_differs_and_by_how_much():
    assert debug.compare(recorded("a.npz"), recorded("b.npz")) == []
    first, *_ = debug.compare("a.npz", recorded("b.npz", shift=0.5))
    assert first[:3] == ("second_output", "second", 1.5)
    assert "2 of 3 elements differ, by up to 1.5: 27.0 against 28.5 at (2,)" in str(first)
    assert debug.compare("a.npz", "b.npz", atol=1.5) == debug.compare("a.npz", "b.npz", 0.4) == []
    assert debug.compare("a.npz", recorded("b.npz", x=(1, 2, 3)))[0][:3] == ("x", "x", np.inf)
    assert "(3,) against (2,)" in debug.compare("a.npz", recorded("b.npz", x=(1, 2)))[0].detail
    assert debug.compare("a.npz", recorded("b.npz", ("first", "second", "z")))[0].detail == (
        "only in a.npz"
    )


@pytest.mark.parametrize("name", ['</script><b>"x\\', "../x", "a\x1b[2J\0#2%41", "größe"])
def test_names_stay_text_and_equal_ones_stay_apart(name):
    with np.load(recorded("a.npz", [name] * 3)) as saved:
        assert [saved[key][2] for key in saved.files[1:4]] == [9, 27, -27]
        assert not any(set(key) & set("/\\\x1b") for key in saved.files)
    first, *_ = debug.compare("a.npz", recorded("b.npz", [name] * 3, shift=1))
    assert first.node == name and first.key.endswith("_output#2") and str(first).isprintable()


def test_a_run_that_fails_leaves_what_came_before():
    net = sym.take(sym.relu(sym.var("x"), name="early"), sym.var("i"), mode="raise")
    executor = net.bind(mx.cpu(), [nd.ones(3), nd.array([9])])
    with pytest.raises(mx.MXNetError, match="take"), debug.record(executor, "a.npz"):
        executor.forward()
    with np.load("a.npz") as saved:
        assert saved.files[:2] == ["x", "early_output"]


@pytest.mark.parametrize(
    "other, complaint",
    [
        ("absent.npz", "cannot read absent.npz"),
        ("cut.npz", "cut short"),
        ("one.npy", "not an .npz file"),
        ("objects.npz", "cannot be read"),
        ("foreign.npz", "no tensor in common"),
    ],
)
def test_bad_files(other, complaint, tmp_path):
    (tmp_path / "cut.npz").write_bytes((tmp_path / recorded("a.npz")).read_bytes()[:200])
    np.save("one.npy", [1])
    np.savez("objects.npz", x=np.array([None]))
    np.savez("foreign.npz", y=[1])
    with pytest.raises(mx.MXNetError, match=complaint):
        debug.compare("a.npz", other)
