"""The settings page names what the code has, with its defaults."""

import re

from manual import examples, page

from curation_platform.config import PRESETS, Settings, build_settings, flatten, read_choices, setting_names

DEFAULTS, PRESET_TABLE = page("settings").split("## Presets")


def rows(table):
    for line in re.findall(r"^\| `.*", table, re.MULTILINE):
        names, *cells = (cell.strip() for cell in line.split("|")[1:-1])
        yield re.findall(r"`(.+?)`", names), cells


def value_of(written):
    """A default that is described in words is None in the code."""
    if re.fullmatch(r"[\d,.]+", written):
        return float(written.replace(",", ""))
    if quoted := re.fullmatch(r"`([^`]+)`", written):
        return {"true": True, "false": False}.get(quoted[1], quoted[1])
    return None


def said(names, cell):
    """A cell has a value for each name, or one for them all, or one name's list."""
    values = [value_of(one) for one in cell.split(", ")]
    if len(names) == 1 < len(values):
        return {names[0]: values if any(values) else None}
    return dict(zip(names, values * len(names) if len(values) == 1 else values, strict=True))


def test_every_setting_has_its_default_and_no_other_is_named():
    written = {name: value for names, cells in rows(DEFAULTS) for name, value in said(names, cells[0]).items()}
    open_ended = {name: written.pop(name) for name in list(written) if name != name.lower()}
    actual = flatten(Settings().model_dump(mode="json"))
    assert written == {name: None if actual[name] == [] else actual[name] for name in setting_names()}
    parts = {"REASON": "too_short", "GROUP": "source", "DIMENSION": "topic", "NAME": "web", "TASK": "arc"}
    for name in open_ended:
        concrete = re.sub("[A-Z]+", lambda part: parts[part[0]], name)
        assert build_settings({concrete: "other" if "TASK" in name else 0.5}) != Settings()


def test_the_presets_are_as_written():
    written = {"demo": {}, "gpu": {}, "webgraphmix": {}}
    for names, cells in rows(PRESET_TABLE):
        for preset, cell in zip(written, cells, strict=True):
            written[preset] |= said(names, cell) if cell else {}
    assert written | {"cpu": {}} == PRESETS


def test_the_example_file_is_read(tmp_path):
    (tmp_path / "a.toml").write_text(examples("settings", "toml")[0])
    assert build_settings(read_choices(tmp_path / "a.toml")).clean.limits == {"too_short": 100}
