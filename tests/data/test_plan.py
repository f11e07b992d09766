from dataclasses import astuple

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scnet.config import AugmentConfig, BatchConfig, Config, TrainConfig
from scnet.data.plan import Plan
from scnet.errors import UserError


def plan_for(counts, identities=4, instances=4, **sections):
    identity = np.repeat(np.arange(len(counts)), counts)
    images = pa.table({"identity": identity, "row": np.arange(len(identity))})
    return Plan(images, Config(batch=BatchConfig(identities, instances), **sections)), identity


@given(st.lists(st.integers(1, 60), min_size=4, max_size=12), st.integers(2, 4), st.integers(0, 3))
def test_an_epoch_has_whole_groups_no_identity_twice_and_no_image_twice(counts, seats, epoch):
    plan, identity = plan_for(counts, seats)
    steps = range(epoch * plan.steps_per_epoch, (epoch + 1) * plan.steps_per_epoch)
    rows = np.stack([plan[step].rows for step in steps])
    people = identity[rows].reshape(len(rows), seats, 4)
    assert (people == people[..., :1]).all()
    assert all(len(set(batch)) == seats for batch in people[..., 0])
    plentiful = rows[np.array(counts)[identity[rows]] >= 4]
    assert len(set(plentiful)) == len(plentiful)


def test_an_even_set_is_used_whole_in_each_epoch():
    plan, _ = plan_for([8] * 10)
    assert sorted(np.concatenate([plan[s].rows for s in range(5, 10)])) == list(range(80))


def test_an_identity_meets_most_others_within_one_epoch():
    plan, _ = plan_for([400] * 40)
    batches = [set(plan[step].identity) for step in range(plan.steps_per_epoch)]
    assert len(set().union(*(batch for batch in batches if 0 in batch))) > 25


def test_a_batch_depends_on_seed_and_step_alone():
    walked, fresh = plan_for([9] * 8)[0], plan_for([9] * 8)[0]
    *_, last = (walked[step] for step in range(12))
    assert all(map(np.array_equal, astuple(last), astuple(fresh[11])))
    assert not np.array_equal(last.rows, plan_for([9] * 8, train=TrainConfig(seed=1))[0][11].rows)


def test_augmentation_follows_the_recipe():
    plan, _ = plan_for([8] * 8)
    _, window, flip, erase, _ = map(
        np.concatenate, zip(*(astuple(plan[s])[:5] for s in range(200)), strict=True)
    )
    area = (erase[:, 2:] - erase[:, :2]).prod(1) / (384 * 192)
    assert [flip.mean(), (window[:, 0] == 432).mean(), (area > 0).mean()] == pytest.approx(
        [0.5] * 3, abs=0.04
    )
    assert area[area > 0].min() > 0.019 and area.max() < 0.405
    assert (erase >= 0).all() and (erase[:, 2:] <= (384, 192)).all()
    assert (window[:, 2:] + (384, 192) <= window[:, :2]).all()


def test_augmentation_can_be_turned_off():
    order = plan_for([8] * 8, augment=AugmentConfig(0, 0, 0))[0][0]
    assert not order.flip.any() and (order.window == (384, 192, 0, 0)).all()
    assert (order.erase[:, :2] == order.erase[:, 2:]).all()


def test_too_few_identities_are_refused():
    with pytest.raises(UserError, match="needs 4 identities, and there are 3"):
        plan_for([8] * 3)
