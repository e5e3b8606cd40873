import contextlib
import os
import pickle
import struct
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import glassnet as mx
from glassnet.runtime import random

FILES = Path(__file__).parent / "files"


def updater_of(name="sgd", **options):
    return mx.optimizer.get_updater(mx.optimizer.create(name, **options))


def stepped(updater):
    updater(0, mx.nd.array([1, 2]), mx.nd.ones(2))
    return updater


@pytest.mark.parametrize("name", ["nadam-v1", "nadam-with-optimizer-v1"])
def test_files_of_version_1_load(name):
    scheduler = mx.lr_scheduler.FactorScheduler(1, 0.5)
    updater = updater_of("nadam", learning_rate=0.5, lr_scheduler=scheduler)
    updater.set_states((FILES / f"{name}.states").read_bytes())
    mean, var = (each.asnumpy().tolist() for each in updater.states[0])
    assert (mean, var) == ([0.75, 1.5], [0.4375, 1.75])
    optimizer = updater.optimizer
    assert (optimizer.num_update, optimizer._all_index_update_counts) == (2, {0: {0: 2}})
    assert optimizer.m_schedule == pytest.approx(0.06253, abs=1e-5)
    assert optimizer.learning_rate == 0.25
    assert random.get_state() == (7, 1)


def test_random_numbers_go_on_from_where_they_were_saved():
    saved = updater_of().get_states()
    expected = mx.nd.random.uniform(shape=3).asnumpy()
    mx.random.seed(1)
    updater_of().set_states(saved)
    assert (mx.nd.random.uniform(shape=3).asnumpy() == expected).all()


def test_any_damage_is_refused_and_changes_nothing():
    whole = stepped(updater_of(momentum=0.9)).get_states()
    updater = stepped(stepped(updater_of(momentum=0.5)))
    before = updater.get_states()
    for at, byte in enumerate(whole):
        for damaged in whole[:at], whole[:at] + bytes([byte ^ 1 << at % 8]) + whole[at + 1 :]:
            with pytest.raises(mx.MXNetError, match="cannot load the optimizer states: it "):
                updater.set_states(damaged)
    assert updater.get_states() == before


def test_other_files_are_recognised():
    whole = updater_of().get_states()
    with pytest.raises(mx.MXNetError, match="format version 2"):
        updater_of().set_states(whole[:8] + struct.pack("<I", 2) + whole[12:])
    with pytest.raises(mx.MXNetError, match="Git LFS pointer"):
        updater_of().set_states(b"version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(mx.MXNetError, match="not of optimizer states"):
        updater_of().set_states(pickle.dumps([1, 2]))


def test_states_of_another_optimizer_are_refused_before_the_weight_changes():
    updater, weight = updater_of("adam"), mx.nd.ones(2)
    updater.set_states(stepped(updater_of(momentum=0.9)).get_states())
    with pytest.raises(mx.MXNetError, match="another model, optimizer or setting"):
        updater(0, weight.copy(), weight)
    assert weight.asnumpy().tolist() == [1, 1]


class Halving(mx.lr_scheduler.LRScheduler):
    def __call__(self, num_update):
        self.base_lr /= 2
        return self.base_lr


@pytest.mark.parametrize("dump_optimizer", [False, True])
def test_a_users_scheduler_keeps_its_position(dump_optimizer):
    updater = updater_of(lr_scheduler=Halving(1.0))
    updater.set_states(stepped(updater_of(lr_scheduler=Halving(1.0))).get_states(dump_optimizer))
    assert updater.optimizer.learning_rate == 0.25


def test_a_new_learning_rate_survives_loading():
    def scheduled(rate):
        return updater_of(learning_rate=rate, lr_scheduler=mx.lr_scheduler.FactorScheduler(1, 0.5))

    updater = scheduled(8)
    updater.set_states(stepped(stepped(scheduled(1))).get_states())
    assert updater.optimizer.learning_rate == 4


def test_what_a_file_cannot_hold_is_an_error():
    updater = updater_of(lr_scheduler=lambda _: 0.1)
    with pytest.raises(mx.MXNetError, match="cannot hold a function"):
        updater.get_states(dump_optimizer=True)


@pytest.fixture
def mxnet_pickle(monkeypatch):
    """Pickles Adam's states, and maybe Adam, with stand-ins for MXNet's classes."""

    def stand_in(path, **methods):
        module, _, name = path.rpartition(".")
        parts = module.split(".")
        for parent in (".".join(parts[: n + 1]) for n in range(len(parts))):
            monkeypatch.setitem(sys.modules, parent, sys.modules.get(parent, types.ModuleType("")))
        setattr(sys.modules[module], name, type(name, (), {"__module__": module, **methods}))
        return getattr(sys.modules[module], name)

    def made(klass, **attributes):
        instance = klass()
        vars(instance).update(attributes)
        return instance

    def reduce_array(self):
        head = struct.pack("<Iiiqiii", 0xF993FAC9, 0, 1, 2, 2, 3, 0)  # float32 (2,) on gpu(3)
        return type(self), (None,), {"handle": bytearray(head + np.float32(self.values).tobytes())}

    array = stand_in("mxnet.ndarray.ndarray.NDArray", __reduce__=reduce_array)
    states = {0: (made(array, values=[1, 2]), made(array, values=[3, 4]))}
    scheduler = made(
        stand_in("mxnet.lr_scheduler.FactorScheduler"),
        base_lr=0.5, warmup_steps=0, step=4, factor=0.5, stop_factor_lr=0, count=0,
    )  # fmt: skip
    adam = made(
        stand_in("mxnet.optimizer.optimizer.Adam"),
        beta1=np.float32(0.5), num_update=5, _index_update_count={0: 5}, lr_scheduler=scheduler,
    )  # fmt: skip
    return lambda whole, protocol: pickle.dumps((states, adam) if whole else states, protocol)


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("whole", [False, True])
def test_mxnets_pickles_load(mxnet_pickle, whole, protocol):
    updater = updater_of("sgd" if whole else "adam")
    updater.set_states(mxnet_pickle(whole, protocol))
    assert [each.asnumpy().tolist() for each in updater.states[0]] == [[1, 2], [3, 4]]
    optimizer = stepped(updater).optimizer
    assert type(optimizer) is mx.optimizer.Adam
    settings = optimizer.beta1, optimizer.num_update, optimizer.learning_rate
    assert settings == ((0.5, 6, 0.25) if whole else (0.9, 1, 0.001))


def test_a_damaged_pickle_loads_or_is_refused(mxnet_pickle):
    whole = mxnet_pickle(True, 4)
    for at, byte in enumerate(whole):
        with pytest.raises(mx.MXNetError):
            updater_of().set_states(whole[:at])
        with contextlib.suppress(mx.MXNetError):  # a pickle has no checksum
            updater_of().set_states(whole[:at] + bytes([byte ^ 1 << at % 8]) + whole[at + 1 :])


def test_a_pickle_cannot_run_code_or_allocate_at_will(tmp_path):
    class Call:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    for call in Call(os.mkdir, (str(tmp_path / "made"),)), Call(bytearray, (2**40,)):
        with pytest.raises(mx.MXNetError, match="not allowed"):
            updater_of().set_states(pickle.dumps({0: call}))
    assert not list(tmp_path.iterdir())
