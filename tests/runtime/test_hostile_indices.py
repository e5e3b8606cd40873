"""No index, length, label or coordinate in the data leads outside a buffer, forward or backward."""

import numpy as np
import pytest
from fuzzing import machine
from fuzzing.cases import HOSTILE, Case, Step, Variable
from fuzzing.layers import OPERATORS, SAMPLES
from fuzzing.workers import Settings, Worker
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet.graph.operators import registry
from glassnet.graph.operators.attributes import format_attribute
from glassnet.graph.operators.registry import Role

nd = mx.nd
POSITIONS = {
    **dict.fromkeys(["take", "batch_take", "one_hot", "gather_nd", "scatter_nd"], "indices"),
    **dict.fromkeys(
        ["Embedding", "_contrib_SparseEmbedding", "_ravel_multi_index", "_unravel_index"], "data"
    ),
    **dict.fromkeys(["SequenceMask", "SequenceLast", "SequenceReverse", "RNN"], "sequence_length"),
    **dict.fromkeys(["SoftmaxOutput", "SVMOutput", "softmax_cross_entropy"], "label"),
    **dict.fromkeys(["ROIPooling", "_contrib_ROIAlign", "_contrib_RROIAlign"], "rois"),
    **dict.fromkeys(["_contrib_Proposal", "_contrib_MultiProposal"], "bbox_pred im_info"),
    **dict.fromkeys(["_contrib_box_nms", "_contrib_bipartite_matching"], "data"),
    "BilinearSampler": "grid",
    "CTCLoss": "label data_lengths label_lengths",
    "SpatialTransformer": "loc",
    "_contrib_DeformableConvolution": "offset",
    "_contrib_DeformablePSROIPooling": "rois trans",
    "_contrib_ModulatedDeformableConvolution": "offset",
    "_contrib_MultiBoxDetection": "cls_prob loc_pred anchor",
    "_contrib_MultiBoxTarget": "anchor label",
    "_contrib_PSROIPooling": "rois",
    "_contrib_box_encode": "matches",
    "_contrib_count_sketch": "h",
    "_contrib_hawkesll": "marks valid_length",
    "_contrib_index_copy": "index_vector",
    "_histogram": "data bins",
    "_sample_multinomial": "data",
    "_scatter_set_nd": "indices",
    "_sparse_retain": "indices",
    "fill_element_0index": "rhs",
    "pick": "index",
    "softmax": "length",
}
"""The inputs whose values decide where an operator reads or writes."""
OWN_TYPE_FOR_OTHER_REASONS = {
    *["_adamw_update", "_mp_adamw_update", "amp_multicast", "multi_all_finite", "reset_arrays"],
    *["_identity_with_attr_like_rhs", "broadcast_like", "reshape_like", "slice_like"],
    *["where", "_contrib_boolean_mask"],
    *["LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput"],
}


def test_the_table_has_every_operator_with_an_index_or_a_label():
    suspects = {
        name
        for name in OPERATORS
        for slot in registry.find(name).signature.inputs
        if slot.role & (Role.OWN_TYPE | Role.LABEL) or slot.name == "rois"
    }
    assert suspects - OWN_TYPE_FOR_OTHER_REASONS <= POSITIONS.keys()


def cases():
    """Each sample that has such an input, with one hostile value after the other in it."""
    for op, positions in POSITIONS.items():
        for sample in SAMPLES[op]:
            slots = [slot.name for slot in sample.network().heads[0].node.instance.inputs]
            if set(slots).isdisjoint(positions.split()):
                continue
            variables = {
                name: Variable(
                    array.dtype.name,
                    "sample",
                    array.ravel().tolist(),
                    hostility=0.5 * (name in positions.split()),
                    takes_turns=True,
                )
                for name, array in zip(slots, sample.inputs)
            }
            attrs = {key: format_attribute(value) for key, value in sample.attrs.items()}
            shapes = {name: array.shape for name, array in zip(slots, sample.inputs)}
            case = Case(
                1, variables, [Step("op", op, attrs, slots)], ["op:0"], [shapes] * len(HOSTILE)
            )
            case.training, case.cpu = True, machine.instruction_sets()[0]
            case.requests = {name: "write" for name in slots if "float" in variables[name].dtype}
            yield pytest.param(case, id=op)


@pytest.fixture(scope="module")
def worker():
    with Worker(Settings()) as worker:
        yield worker


@pytest.mark.parametrize("case", list(cases()))
def test_between_guard_pages_the_result_or_the_refusal_is_the_interpreters(case, worker):
    _, finding, figures = worker.run(case)
    assert finding is None, f"{finding}\n{case}"
    assert figures["runs"] > 0


INDICES = [-np.inf, -1e30, -(2**32), -4, -1, np.nan, 1.9, 3, 2**31, 2**32, 1e30, np.inf]
CLIPPED = [0, 0, 0, 0, 0, 0, 1, 2, 2, 2, 2, 2]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lookups_clip(dtype):
    indices, table = nd.array(INDICES, dtype=dtype), nd.arange(3)
    rows = nd.tile(table, (len(INDICES), 1))
    for found in [
        nd.take(table, indices),
        nd.Embedding(indices, table.reshape(3, 1), input_dim=3, output_dim=1),
        nd.pick(rows, indices),
        nd.batch_take(rows, indices),
        nd.fill_element_0index(0 * rows, rows[:, 1], indices).argmax(1),
    ]:
        assert_array_equal(found.asnumpy().ravel(), CLIPPED)


def test_the_gradient_of_a_lookup_goes_to_the_clipped_rows():
    table = nd.zeros((3, 1))
    table.attach_grad()
    with mx.autograd.record():
        rows = nd.Embedding(nd.array(INDICES), table, input_dim=3, output_dim=1)
    rows.backward()
    assert_array_equal(table.grad.asnumpy().ravel(), np.bincount(CLIPPED))


def test_wrapping_uses_all_64_bits():
    indices = np.array([-(2**63), -(2**32) - 1, -1, 2**31, 2**32 + 1, 2**63 - 1])
    given, table = nd.array(indices, dtype="int64"), nd.arange(7)
    assert_array_equal(nd.take(table, given, mode="wrap").asnumpy(), indices % 7)
    assert_array_equal(nd.pick(nd.tile(table, (6, 1)), given, mode="wrap").asnumpy(), indices % 7)


@pytest.mark.parametrize("index", [-np.inf, -(2**32), -4, 3, 2**32, 1e30])
def test_what_neither_clips_nor_wraps_refuses_or_matches_nothing(index):
    table, one, indices = nd.arange(3), nd.ones(1), nd.array([[index]])
    for call in [
        lambda: nd.take(table, indices, mode="raise"),
        lambda: nd.gather_nd(table, indices),
        lambda: nd.scatter_nd(one, indices, shape=(3,)),
        lambda: nd._internal._scatter_set_nd(table, one, indices, shape=(3,)),
        lambda: nd.contrib.index_copy(table, indices[0], one),
    ]:
        with pytest.raises(mx.MXNetError, match="out of bounds for an axis of size 3"):
            call()
    assert not nd.one_hot(indices, 3).asnumpy().any()


def test_lengths_outside_a_sequence_mean_all_or_nothing():
    lengths, steps = (
        nd.array([-1e30, -1, np.nan, 4, 2**32, np.inf]),
        nd.tile(nd.arange(1, 4), (6, 1)),
    )
    masked = nd.SequenceMask(steps.T, lengths, use_sequence_length=True)
    assert_array_equal(masked.asnumpy().sum(0), [0, 0, 0, 6, 6, 6])
    last = nd.SequenceLast(steps.T, lengths, use_sequence_length=True)
    assert_array_equal(last.asnumpy(), [1, 1, 1, 3, 3, 3])
    shares = nd.softmax(0 * steps, lengths, use_length=True)
    assert_array_equal(shares.asnumpy() > 0, masked.asnumpy().T > 0)
