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


@pytest.mark.parametrize(
    ("uri", "public"),
    [
        ("postgresql://ada:s3cr@t@localhost/runs", "postgresql://ada@localhost/runs"),
        ("http://ada@example.com:s3cr@127.0.0.1:5000", "http://127.0.0.1:5000"),
        ("https://s3cr@host/", "https://host/"),
        ("mysql+pymysql://ada:a/s3cr #?@host/db", "mysql+pymysql://ada@host/db"),
        ("postgresql://host:5432/db?user=a@b&password=s3cr", "postgresql://host:5432/db?user=a@b"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Ds3cr", "mssql+pyodbc:///"),
        ("sqlite:////home/a@b/mlflow.db", "sqlite:////home/a@b/mlflow.db"),
    ],
)
def test_a_password_is_not_written_down(uri, public):
    config = load_config(overrides={"tracking.uri": uri})
    assert f"uri: {public}\n" in dump_config(config) and "s3cr" not in repr(config)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {height: 64}\ntrain: {}\ndata: {width: 32}", "`data` is on line 1 and on line 3"),
        ("data: {height: 64}\ndata.height: 32", "data.height is given twice"),
        ("model:\n  pretrained:", "model.pretrained has no value"),
        ("loss:\n  triplet: null", "loss.triplet cannot be null"),
        ("train:\n  epochs:", "train.epochs has no value"),
        ("tracking:\n  uri:", "tracking.uri has no value"),
    ],
)
def test_no_key_of_a_file_is_dropped_or_turned_off(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "c.yaml")


def test_an_empty_section_and_a_blank_optional_key_change_nothing(tmp_path):
    (tmp_path / "c.yaml").write_text("train:\nmodel:\n  init:\n")
    assert load_config(tmp_path / "c.yaml") == Config()
