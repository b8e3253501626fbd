import json

from tests.support.processes import DATA
from tests.support.surface import surface


def test_every_released_name_argument_flag_and_setting_is_still_there():
    released = json.loads((DATA / "released_surface.json").read_text())
    assert len(released) > 400 and sorted(set(released) - set(surface())) == []
