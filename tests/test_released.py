import json
import shutil

import pytest

from hex_flow_node_data import Samples, export
from tests.support.datasets import read_json, rows
from tests.support.processes import DATA, cli
from tests.support.released_rows import EPISODES, rows_of
from tests.support.surface import surface


def test_every_released_name_argument_flag_and_setting_is_still_there():
    released = json.loads((DATA / "released_surface.json").read_text())
    assert len(released) > 400 and sorted(set(released) - set(surface())) == []


@pytest.mark.parametrize("name", ["desk", *(pytest.param(n, marks=pytest.mark.slow) for n in EPISODES if n != "desk")])
def test_a_clean_episode_needs_no_file_and_has_the_released_rows_by_any_recipe(tmp_path, name):
    released, its_recipe = read_json(DATA / "release_387c3c7/rows.json")[name]
    by_default, stored_recipe = rows_of(name, tmp_path / "default")
    by_recipes = [rows_of(name, tmp_path / str(n), recipe)[0] for n, recipe in enumerate((its_recipe, stored_recipe))]
    assert json.loads(json.dumps([by_default, *by_recipes])) == [released] * 3


def test_a_released_set_takes_an_append(tmp_path):
    dataset = shutil.copytree(DATA / "release_387c3c7/set", tmp_path / "set")
    recipe = (dataset / "recipe.yml").read_text()
    # The same take in another form is a new episode to the set, and must get the same rows.
    assert (
        cli(
            "export", DATA / "release_387c3c7/demo.mcap", tmp_path / "more", "--format", "mcap", "--color-codec", "png"
        ).code
        == 0
    )
    assert export(tmp_path / "more", dataset, append=True, jobs=1)["added"] == 1
    old, new = rows(dataset, 0), rows(dataset, 1)
    assert list(old) == list(new) and all((old[key] == new[key]).all() for key in old if "index" not in key)
    assert (dataset / "recipe.yml").read_text() == recipe
    assert len(Samples(tmp_path / "more", dataset / "recipe.yml")) == len(old["action"])
