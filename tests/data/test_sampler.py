from dataclasses import astuple

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scnet.config import AugmentConfig, BatchConfig, Config, TrainConfig
from scnet.data.loading.augment import Augmentations
from scnet.data.loading.sampler import PKSampler
from scnet.errors import UserError


def sampler_for(counts, identities=4, instances=4, **sections):
    identity = np.repeat(np.arange(len(counts)), counts)
    images = pa.table({"identity": identity, "row": np.arange(len(identity))})
    sampler = PKSampler(
        images, config := Config(batch=BatchConfig(identities, instances), **sections)
    )
    sampler.draw = Augmentations(config, np.zeros(len(counts), bool)).draw
    return sampler, identity


@given(st.lists(st.integers(1, 60), min_size=4, max_size=12), st.integers(2, 4), st.integers(0, 3))
def test_an_epoch_has_whole_groups_no_identity_twice_and_no_image_twice(counts, seats, epoch):
    sampler, identity = sampler_for(counts, seats)
    steps = range(epoch * sampler.steps_per_epoch, (epoch + 1) * sampler.steps_per_epoch)
    rows = np.stack([sampler[step].rows for step in steps])
    people = identity[rows].reshape(len(rows), seats, 4)
    assert (people == people[..., :1]).all()
    assert all(len(set(batch)) == seats for batch in people[..., 0])
    plentiful = rows[np.array(counts)[identity[rows]] >= 4]
    assert len(set(plentiful)) == len(plentiful)


def test_an_even_set_is_used_whole_in_each_epoch():
    sampler, _ = sampler_for([8] * 10)
    assert sorted(np.concatenate([sampler[s].rows for s in range(5, 10)])) == list(range(80))


def test_an_identity_meets_most_others_within_one_epoch():
    sampler, _ = sampler_for([400] * 40)
    batches = [set(sampler[step].labels[:, 0]) for step in range(sampler.steps_per_epoch)]
    assert len(set().union(*(batch for batch in batches if 0 in batch))) > 25


def test_a_batch_depends_on_seed_and_step_alone():
    walked, fresh = sampler_for([9] * 8)[0], sampler_for([9] * 8)[0]
    *_, last = (walked[step] for step in range(12))
    np.testing.assert_equal(astuple(last), astuple(fresh[11]))
    assert not np.array_equal(
        last.rows, sampler_for([9] * 8, train=TrainConfig(seed=1))[0][11].rows
    )


def test_augmentation_follows_the_recipe():
    sampler, _ = sampler_for([8] * 8)
    drawn = (
        (spec.window, spec.flip, spec.draws["erase"])
        for spec in map(sampler.__getitem__, range(200))
    )
    window, flip, erase = map(np.concatenate, zip(*drawn, strict=True))
    area = (erase[:, 2:] - erase[:, :2]).prod(1) / (384 * 192)
    assert [flip.mean(), (window[:, 0] == 432).mean(), (area > 0).mean()] == pytest.approx(
        [0.5] * 3, abs=0.04
    )
    assert area[area > 0].min() > 0.019 and area.max() < 0.405
    assert (erase >= 0).all() and (erase[:, 2:] <= (384, 192)).all()
    assert (window[:, 2:] + (384, 192) <= window[:, :2]).all()


def test_augmentation_can_be_turned_off():
    spec = sampler_for([8] * 8, augment=AugmentConfig(0, 0, 0))[0][0]
    assert not spec.flip.any() and (spec.window == (384, 192, 0, 0)).all()
    assert (spec.draws["erase"][:, :2] == spec.draws["erase"][:, 2:]).all()


def test_too_few_identities_are_refused():
    with pytest.raises(UserError, match="needs 4 identities, and there are 3"):
        sampler_for([8] * 3)


@pytest.mark.parametrize(
    ("counts", "shape", "steps"),
    [([2] * 40, (16, 2), 5), ([8] * 40, (8, 4), 10), ([16] * 5, (4, 8), 2)],
)
def test_a_fitted_batch_keeps_its_size(counts, shape, steps):
    identity = np.repeat(np.arange(len(counts)), counts)
    images = pa.table({"identity": identity, "row": np.arange(len(identity))})
    sampler = PKSampler(images, Config(batch=BatchConfig(8, 4, fit=True)))
    assert (sampler.batch, sampler.steps_per_epoch) == (BatchConfig(*shape), steps)
    assert all(len(set(sampler[step].rows)) == 32 for step in range(12))
