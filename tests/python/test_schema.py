"""An independent validator holds `remand schema` to what the command accepts."""

import json
import os
import re
import subprocess
import tomllib

import jsonschema
import pytest

from support import REPOSITORY

LOAD = "[load.t]\ncolumns = [{ name = 'a', type = 'int' }]\n"
SINK = "sink = { type = 'jsonl', path = 'out' }\n"


def remand_command(*arguments):
    return subprocess.run([os.environ["REMAND_BINARY"], *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(remand_command("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_every_config_of_the_manual_fits(validator):
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    pattern = re.compile(r"^```toml(?: file=\S+)?\n(.*?)^```", re.M | re.S)
    configs = [block for page in pages for block in pattern.findall(page.read_text())]
    configs.append((REPOSITORY / "docs/quickstart/remand.toml").read_text())
    assert len(configs) > 10
    for config in configs:
        validator.validate(tomllib.loads(config))


@pytest.mark.parametrize(
    ("config", "is_sound"),
    [
        ("store = { max_size = 4096, max_age = '7 days' }", True),
        (LOAD + SINK + "line_ending = 'crlf'\nmax_record = '2 MiB'\nmin_records = 1", True),
        (LOAD.replace("'int'", "'int', from = ['b', 'c']") + SINK, True),
        ("stor = {}", False),
        ("store.max_age = 7", False),
        ("store.forward = { url = 'x' }", False),
        ("tables.t.budget.max_error = 1", False),
        ("tables.t.isolation = 'none'", False),
        (LOAD + SINK + "delimeter = ';'", False),
        (LOAD + SINK + "format = 'xml'", False),
        (LOAD + "sink = { type = 'jsonl' }", False),
        (LOAD + "sink = { type = 'jsonl', path = 'out', table = 't' }", False),
        (LOAD.replace("name", "nam") + SINK, False),
    ],
)
def test_the_schema_and_the_command_agree(validator, tmp_path, config, is_sound):
    (tmp_path / "remand.toml").write_text(config)
    checked = remand_command("--config", tmp_path / "remand.toml", "check")
    assert (validator.is_valid(tomllib.loads(config)), checked.returncode == 0) == (is_sound,) * 2
