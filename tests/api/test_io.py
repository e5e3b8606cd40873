import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd
from glassnet.io import DataBatch, DataDesc, DataIter, NDArrayIter, ResizeIter

FIVE = np.arange(5)


def passes(iterator, count):
    """Each pass as text: a batch's examples as digits, and a `+` for each that is padding."""
    texts = []
    for _ in range(count):
        batches = [(batch.data[0].asnumpy().astype(int), batch.pad) for batch in iterator]
        texts.append(" ".join("".join(map(str, rows)) + "+" * pad for rows, pad in batches))
        iterator.reset()
    return texts


@pytest.mark.parametrize(
    "handle, size, expected",
    [
        ("pad", 2, ["01 23 40+"] * 2),
        ("pad", 5, ["01234"] * 2),
        ("pad", 12, ["012340123401+++++++"]),
        ("discard", 2, ["01 23"] * 2),
        ("discard", 7, [""]),
        ("roll_over", 2, ["01 23", "40+ 12 34", "01 23"]),
        ("roll_over", 3, ["012", "340++ 123", "401+ 234", "012"]),
        ("roll_over", 7, ["", "0123401+++++", "2340123+++"]),
    ],
)
def test_last_batch(handle, size, expected):
    assert passes(NDArrayIter(FIVE, None, size, False, handle), len(expected)) == expected


def test_hard_reset_forgets_what_would_roll_over():
    iterator = NDArrayIter(FIVE, batch_size=3, last_batch_handle="roll_over")
    assert len(list(iterator)) == 1
    iterator.hard_reset()
    assert passes(iterator, 1) == ["012"]


def test_shuffling_gives_mxnets_order_for_a_seed():
    np.random.seed(1)
    assert passes(NDArrayIter(FIVE, batch_size=5, shuffle=True), 3) == ["21403", "43021", "24130"]


def test_shuffling_keeps_labels_with_their_data_and_loses_nothing():
    np.random.seed(0)
    iterator, seen = NDArrayIter(FIVE, -FIVE, 3, True, "roll_over"), []
    for _ in range(3):
        for batch in iterator:
            assert_array_equal(batch.data[0], -batch.label[0].asnumpy())
            seen += batch.data[0].asnumpy().tolist()
        iterator.reset()
    assert sorted(seen) == sorted([*FIVE] * 3)


def test_names_shapes_and_dtypes():
    images = nd.ones((5, 3), mx.cpu(1), "uint8")
    iterator = NDArrayIter({"z": FIVE, "a": images}, [FIVE, FIVE], batch_size=2)
    assert iterator.provide_data == [("a", (2, 3)), ("z", (2,))]
    assert [each.name for each in iterator.provide_label] == [
        "_0_softmax_label",
        "_1_softmax_label",
    ]
    batch = next(iterator)
    for described in iterator.provide_data, batch.data:
        assert [each.dtype for each in described] == [np.uint8, np.float32]
    assert batch.data[0].context == mx.cpu(1)
    assert NDArrayIter([FIVE], data_name="x").provide_data == [("x", (1,))]


def test_a_batch_can_be_changed_without_changing_the_data():
    iterator = NDArrayIter(nd.array(FIVE), batch_size=5)
    next(iterator).data[0][:] = 0
    iterator.reset()
    assert passes(iterator, 1) == ["01234"]


def test_the_layout_chooses_the_axis_of_the_examples():
    steps = np.arange(15).reshape(3, 5)
    iterator = NDArrayIter(steps, FIVE, batch_size=2, layout="TN")
    *_, last = iterator
    assert_array_equal(last.data[0], steps[:, [4, 0]])
    assert_array_equal(last.label[0], [4, 0])
    descriptions = iterator.provide_data + iterator.provide_label
    assert [DataDesc.get_batch_axis(each.layout) for each in descriptions] == [1, 0]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"data": None}, "at least one"),
        ({"data": [1, 2, 3]}, "one number"),
        ({"label": FIVE[:3]}, "softmax_label has 3 examples, but data has 5"),
        ({"batch_size": 0}, "batch_size"),
        ({"last_batch_handle": "keep"}, "roll_over, not 'keep'"),
        ({"layout": "CHW"}, "no axis N"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(mx.MXNetError, match=message):
        NDArrayIter(**{"data": FIVE, **options})


def test_spare_labels_get_a_warning():
    with pytest.warns(UserWarning, match="softmax_label has 5 examples, but data has 3"):
        NDArrayIter(FIVE[:3], FIVE)


def test_resize():
    assert passes(ResizeIter(NDArrayIter(FIVE, batch_size=2), 4), 2) == ["01 23 40+ 01"] * 2
    assert passes(ResizeIter(NDArrayIter(FIVE, batch_size=2), 2, False), 2) == ["01 23", "40+ 01"]
    with pytest.raises(mx.MXNetError, match="without batches"):
        next(ResizeIter(NDArrayIter(FIVE, None, 7, last_batch_handle="discard"), 1))


def test_a_subclass_may_define_only_next():
    class Once(DataIter):
        def next(self):
            return DataBatch([nd.ones((1, 2))])

    assert str(next(iter(Once()))) == "DataBatch: data shapes: [(1, 2)] label shapes: None"


def test_a_batch_holds_lists():
    with pytest.raises(mx.MXNetError, match="list of arrays, not NDArray"):
        DataBatch(nd.ones(1))


def test_a_description_is_a_pair_that_keeps_its_extras():
    described = DataDesc("data", (7, 2), "int32", "TN")
    for each in described, copy.deepcopy(described), pickle.loads(pickle.dumps(described)):
        assert tuple(each) == ("data", (7, 2))
        assert repr(each) == "DataDesc[data,(7, 2),int32,TN]"
    assert DataDesc.get_list([("a", (1,))], [("a", np.int8)])[0].dtype is np.int8
