import pytest

from scnet.config import load_config
from scnet.training.schedule import Schedule


@pytest.mark.parametrize("epochs", [150, 30])
def test_the_papers_schedule_scales_with_the_epochs(epochs):
    schedule = Schedule(load_config(overrides={"train.epochs": epochs}), steps_per_epoch=100)
    rates = {0: 3.5e-6, 5: 1.7675e-4, 10: 3.5e-4, 39: 3.5e-4, 40: 3.5e-5, 80: 3.5e-6}
    for epoch, rate in rates.items():
        assert schedule.rate(epoch * 100 * epochs // 150 + 1) == pytest.approx(rate)


def test_the_cosine_runs_from_the_end_of_the_warm_up_to_nothing():
    schedule = Schedule(load_config("cpu", overrides={"optimizer.schedule": "cosine"}), 100)
    assert [schedule.rate(s) / 3.5e-4 for s in (51, 101, 551, 1000)] == pytest.approx(
        [0.505, 1, 0.5, 0], abs=1e-4
    )


def test_stopping_early_leaves_the_schedule_alone():
    whole, cut = (
        Schedule(load_config("cpu", overrides={"train.max_steps": n}), 45) for n in (None, 50)
    )
    assert (whole.last_step, cut.last_step) == (450, 50)
    assert cut.rate(30) == whole.rate(30)
    assert whole.rate(360) == pytest.approx(10 * whole.rate(361))
