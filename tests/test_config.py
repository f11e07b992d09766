import pytest

from scnet.config import Config, dump_config, load_config, presets
from scnet.errors import UserError


@pytest.mark.parametrize("name", presets())
def test_a_dumped_preset_loads_back(name, tmp_path):
    (tmp_path / "c.yaml").write_text(dump_config(load_config(name)))
    assert load_config(tmp_path / "c.yaml") == load_config(name)


def test_the_defaults_are_the_papers_and_prcc_has_its_own_weights():
    assert load_config("ltcc") == Config()
    assert (load_config("prcc").loss.part, load_config("prcc").loss.consistency) == (0.1, 0.1)


def test_later_layers_override_only_what_they_name(tmp_path):
    (tmp_path / "mine.yaml").write_text("optimizer:\n  lr: 1e-3\ntrain.epochs: 7\n")
    config = load_config("cpu", "baseline", tmp_path / "mine.yaml", overrides={"train.epochs": "3"})
    assert (config.data.height, config.model.streams) == (96, ("raw",))
    assert (config.optimizer.lr, config.optimizer.warmup, config.train.epochs) == (1e-3, 1, 3)


def test_values_may_be_text_as_on_the_command_line():
    text = {"model.streams": "[raw,black]", "tracking.uri": "null", "data.store": "2024"}
    config = load_config(overrides=text)
    assert config.model.streams == ("raw", "black")
    assert (config.tracking.uri, config.data.store) == (None, "2024")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.epoch": 3}, "Did you mean train.epochs"),
        ({"train.epochs": "many"}, "train.epochs"),
        ({"train.epochs": 0}, "1 or more"),
        ({"optimizer.lr": float("nan")}, "optimizer.lr"),
        ({"model.streams": ["feet"]}, "model.streams"),
        ({"model.streams": ["head"]}, "model.test_streams has raw"),
        ({"model.concatenate": True}, "classifier for each stream"),
        ({"batch.instances": 1}, "two images"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        load_config(overrides=overrides)


def test_a_password_is_not_written_down():
    config = load_config(overrides={"tracking.uri": "postgresql://ada:s3cr@t@localhost/runs"})
    assert "postgresql://ada@localhost/runs" in dump_config(config)
