import pytest

from glassnet import lr_scheduler as schedulers


@pytest.mark.parametrize(
    ("scheduler", "rates"),
    [
        (schedulers.FactorScheduler(2, 0.5, 1.5, base_lr=8), [8, 8, 8, 4, 4, 2, 2, 1.5]),
        (schedulers.FactorScheduler(2, 0.5, base_lr=8, warmup_steps=4), [0, 2, 4, 6, 4, 2]),
        (schedulers.MultiFactorScheduler([1, 4], 0.5, 8), [8, 8, 4, 4, 4, 2, 2]),
        (schedulers.MultiFactorScheduler([3], 0.5, 8, 2, 1, "constant"), [1, 1, 8, 8, 4]),
        (schedulers.PolyScheduler(4, 17, final_lr=1), [17, 10, 5, 2, 1, 1]),
        (schedulers.CosineScheduler(5, 4, warmup_steps=2), [0, 2, 4, 3, 1, 0, 0]),
    ],
)
def test_rates(scheduler, rates):
    assert list(map(scheduler, range(len(rates)))) == pytest.approx(rates)


def test_a_new_scheduler_catches_up():
    assert schedulers.FactorScheduler(2, 0.5, base_lr=8)(7) == 1
    assert schedulers.MultiFactorScheduler([1, 2, 9], 0.5, 8)(7) == 2
    assert schedulers.PolyScheduler(4, 8, final_lr=1)(7) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: schedulers.FactorScheduler(0), "at least 1"),
        (lambda: schedulers.FactorScheduler(1, 2), "must not exceed 1"),
        (lambda: schedulers.MultiFactorScheduler([3, 2]), "increasing"),
        (lambda: schedulers.CosineScheduler(2, warmup_steps=2), "must exceed warmup_steps"),
        (lambda: schedulers.LRScheduler(warmup_mode="cubic"), "linear or constant"),
        (lambda: schedulers.LRScheduler(0.1, warmup_begin_lr=1), "exceeds base_lr"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
