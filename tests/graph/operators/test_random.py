"""The random operators: their distributions, their keys and their wrappers."""

import numpy as np
import pytest
from samples import Sample, assert_same

import glassnet as mx
from glassnet._support.errors import MXNetError
from glassnet.graph.operators import registry

COUNT = 40_000
DISTRIBUTIONS = [  # with their means and variances
    ("uniform", {"low": -1, "high": 3}, 1, 4 / 3),
    ("normal", {"loc": 5, "scale": 2}, 5, 4),
    ("exponential", {"lam": 4}, 1 / 4, 1 / 16),
    ("gamma", {"alpha": 0.5, "beta": 3}, 1.5, 4.5),
    ("poisson", {"lam": 30}, 30, 30),
    ("negative_binomial", {"k": 3, "p": 0.25}, 9, 36),
    ("generalized_negative_binomial", {"mu": 2, "alpha": 0.5}, 2, 4),
    ("generalized_negative_binomial", {"mu": 2, "alpha": 0}, 2, 2),
]
CHANCES = np.float32([[0.1, 0, 0.6, 0.3, 0], [0, 0, 0, 0, 1]])


def run(op_name, *inputs, **attrs):
    return Sample(op_name, list(inputs), attrs).run()[0]


def forms(name, parameters, count):
    arrays = [np.full(2, value, "float32") for value in parameters.values()]
    yield Sample(f"_random_{name}", [], {**parameters, "shape": (2, count)})
    yield Sample(f"_random_{name}_like", [np.zeros((2, count), "float32")], parameters)
    yield Sample(f"_sample_{name}", arrays, {"shape": count})


SAMPLES = [
    *(form for name, parameters, *_ in DISTRIBUTIONS for form in forms(name, parameters, 50)),
    Sample("_random_randint", [], {"low": 0, "high": 99, "shape": 50}),
    Sample("_sample_multinomial", [CHANCES], {"shape": 50, "get_prob": True}),
    Sample("_shuffle", [np.arange(100, dtype="float16").reshape(50, 2)]),
    Sample("_sample_unique_zipfian", [], {"range_max": 99, "shape": (2, 20)}),
]


def assert_moments(drawn, mean, variance):
    """Within five standard errors."""
    drawn = np.float64(drawn).ravel()
    for terms, wanted in (drawn, mean), ((drawn - mean) ** 2, variance):
        assert terms.mean() == pytest.approx(wanted, abs=5 * terms.std() / len(terms) ** 0.5)


def test_every_random_operator_has_a_sample():
    operators = map(registry.find, registry.names())
    ours = {x.name for x in operators if x.function.__module__.endswith((".random", ".choices"))}
    assert ours == {sample.op_name for sample in SAMPLES}


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_the_key_alone_decides_the_numbers(sample):
    first = sample.run(1)
    assert_same(first, sample.interpret(1))
    assert (first[0] != sample.run(2)[0]).any()


@pytest.mark.parametrize(("name", "parameters", "mean", "variance"), DISTRIBUTIONS)
def test_every_form_has_the_moments(name, parameters, mean, variance):
    for sample in forms(name, parameters, COUNT):
        (drawn,) = sample.run()
        assert (drawn.shape, drawn.dtype) == ((2, COUNT), "float32")
        assert_moments(drawn, mean, variance)
        assert abs(np.corrcoef(drawn)[0, 1]) < 5 / COUNT**0.5


@pytest.mark.parametrize(("name", "parameters", "mean", "variance"), DISTRIBUTIONS)
def test_the_wrappers_take_numbers_and_arrays(name, parameters, mean, variance):
    numbers = [mean] if name == "exponential" else list(parameters.values())
    arrays = {f"p{index}": mx.nd.array([number]) for index, number in enumerate(numbers)}
    eager, symbolic = getattr(mx.nd.random, name), getattr(mx.sym.random, name)
    mx.random.seed(0)
    for drawn in (
        eager(*numbers, shape=COUNT),
        eager(*arrays.values(), shape=COUNT),
        symbolic(*numbers, shape=COUNT).eval()[0],
        symbolic(*map(mx.sym.var, arrays), shape=COUNT).eval(**arrays)[0],
    ):
        assert_moments(drawn.asnumpy(), mean, variance)


def test_each_element_has_its_own_parameters():
    drawn = run("sample_poisson", np.int32([[0, 1], [10, 1000]]), shape=(100, 100), dtype="float64")
    assert (drawn.shape, drawn.dtype) == ((2, 2, 100, 100), "float64")
    np.testing.assert_allclose(drawn.mean((2, 3)), [[0, 1], [10, 1000]], rtol=0.05)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_uniform_and_normal_have_their_moments(dtype):
    uniform = run("uniform", low=-1, high=3, shape=40_000, dtype=dtype)
    normal = run("normal", loc=5, scale=2, shape=40_000, dtype=dtype)
    assert uniform.dtype == normal.dtype == dtype
    uniform, normal = np.float64(uniform), np.float64(normal)
    assert -1 <= uniform.min() < -0.99 and 2.99 < uniform.max() < 3
    assert (uniform.mean(), uniform.var()) == pytest.approx((1, 4 / 3), abs=0.03)
    assert (normal.mean(), normal.std()) == pytest.approx((5, 2), abs=0.03)
    assert np.mean(abs(normal - 5) < 2) == pytest.approx(0.6827, abs=0.01)


def test_uniform_never_rounds_up_to_high():
    drawn = run("uniform", low=2**23, high=2**23 + 4, shape=8000)
    assert np.bincount(np.int64(drawn) - 2**23) == pytest.approx([2000] * 4, rel=0.1)


def test_randint_covers_its_range_evenly():
    drawn = run("random_randint", low=-2, high=3, shape=10_000)
    assert drawn.dtype == "int32"
    assert np.bincount(drawn + 2) == pytest.approx([2000] * 5, rel=0.1)


def test_multinomial_follows_the_probabilities():
    drawn, logs = mx.nd.random.multinomial(mx.nd.array(CHANCES), COUNT, get_prob=True)
    drawn = drawn.asnumpy()
    shares = np.stack([np.bincount(row, minlength=5) / COUNT for row in drawn])
    assert drawn.dtype == "int32" and not shares[CHANCES == 0].any()
    np.testing.assert_allclose(shares, CHANCES, atol=0.01)
    wanted = np.log(np.take_along_axis(CHANCES, drawn, 1))
    np.testing.assert_allclose(logs.asnumpy(), wanted, rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "shape", "wanted"),
    [(CHANCES, (), (2,)), (CHANCES[0], (), (1,)), (CHANCES[0], (3, 2), (3, 2))],
)
def test_multinomial_shapes(data, shape, wanted):
    assert run("sample_multinomial", data, shape=shape).shape == wanted


def test_the_likelihood_of_a_multinomial_draw_has_a_gradient():
    sample = Sample("sample_multinomial", [np.float32([0, 0.5])], {"shape": 3, "get_prob": True})
    (gradient,), _ = sample.backward([np.int32([0, 0, 0]), np.float32([1, 2, 3])], [0])
    assert gradient.tolist() == [0, 12]


def test_shuffle_moves_whole_rows_and_favours_no_order():
    mx.random.seed(0)
    rows = mx.nd.array([[0, 10], [1, 11], [2, 12]])
    drawn = np.stack([mx.nd.random.shuffle(rows).asnumpy() for _ in range(1200)])
    assert (drawn[..., 1] == drawn[..., 0] + 10).all()
    assert np.unique(drawn, axis=0, return_counts=True)[1] == pytest.approx([200] * 6, rel=0.25)


def test_zipfian_classes_are_distinct_and_favour_the_first():
    classes, tries = Sample(
        "_sample_unique_zipfian", [], {"range_max": 7, "shape": (2000, 7)}
    ).run()
    assert (np.sort(classes) == np.arange(7)).all() and tries.min() >= 7
    wanted = np.diff(np.log(np.arange(1, 9))) / np.log(8)
    np.testing.assert_allclose(np.bincount(classes[:, 0]) / 2000, wanted, atol=0.04)


@pytest.mark.parametrize(
    ("op_name", "inputs", "attrs", "message"),
    [
        ("random_gamma", [], {"alpha": -1}, "alpha must be positive, not -1"),
        ("random_exponential", [], {"lam": 0}, "lam must be positive, not 0"),
        ("sample_poisson", [np.float32([1, np.nan])], {}, "mean must be .* not nan"),
        ("random_negative_binomial", [], {"p": 1.5}, "at most 1, not 1.5"),
        ("sample_normal", [np.ones(2), np.ones(3)], {}, "differ"),
        ("sample_poisson", [np.ones(2)], {"shape": -2}, "negative size"),
        ("_random_normal_like", [np.int32([1])], {}, "floating-point"),
        ("sample_multinomial", [np.ones(300)], {"dtype": "uint8"}, "uint8 counts only to 255"),
        ("_sample_unique_zipfian", [], {"range_max": 3, "shape": (1, 4)}, "at most 3 classes"),
    ],
)
def test_errors_name_the_cause(op_name, inputs, attrs, message):
    with pytest.raises(MXNetError, match=message):
        run(op_name, *inputs, **attrs)


def test_multinomial_counts_two_classes_in_bools_and_refuses_more():
    drawn = mx.nd.random.multinomial(mx.nd.array([[0, 1], [1, 0]]), dtype="bool")
    assert drawn.asnumpy().tolist() == [True, False]
    with pytest.raises(mx.MXNetError, match="bool counts only to 1"):
        mx.nd.random.multinomial(mx.nd.ones((1, 3)) / 3, dtype="bool")


@pytest.mark.parametrize("name", ["negative_binomial", "generalized_negative_binomial"])
def test_a_parameter_of_minus_zero_counts_as_zero(name):
    drawn = getattr(mx.nd, f"sample_{name}")(mx.nd.array([-0.0]), mx.nd.array([0.5]), shape=3)
    assert drawn.asnumpy().tolist() == [[0, 0, 0]]
