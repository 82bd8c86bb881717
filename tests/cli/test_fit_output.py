"""`nsopt fit -o` replaces a model, and no other file."""

from pathlib import Path

import pytest

TABLE = {"t.csv": "x,y\n" + "".join(f"{x},{2 * x + x % 3}\n" for x in range(12))}
FIT = "fit t.csv --target y --model linear -o out --json"


@pytest.mark.parametrize("content", [TABLE["t.csv"], '{"format": "other"}', "{broken", "[1]"])
def test_another_file_is_kept(cli, content):
    outcome = cli(FIT, files=TABLE | {"out": content})
    assert outcome.code == 2
    assert "not an nsopt model" in outcome.err
    assert Path("out").read_text() == content


def test_an_empty_file_or_a_model_is_replaced(cli):
    assert cli(FIT, files=TABLE | {"out": ""}).json["loss"] == "bisquare"
    assert cli(f"{FIT} --loss quantile --set loss__tau=0.9").json["loss"] == "quantile:tau=0.9"
    assert '"tau": 0.9' in Path("out").read_text()
