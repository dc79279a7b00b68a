"""Files with several tables, headers of several rows, and times and values in unusual places."""

import json
import re
from datetime import datetime, timedelta

import openpyxl
import pytest

from labd.core.errors import InputError
from labd.observe.log import read_log
from labd.tables import read_results
from tests.support.daemon import command

START, COUNT = datetime.fromisoformat("2025-05-30T23:50:00"), 30
HEAT = [20.25 + row / 2 for row in range(COUNT)]


def rows(layout, count=COUNT):
    at = [START + timedelta(minutes=row) for row in range(count)]
    return "".join(layout.format(n=n, s=60 * n, at=at[n], v=HEAT[n], odd=n * 7 % 11 + 0.5) + "\n" for n in range(count))


# For each: the file, with | between cells and DATE for the date, and the channel that has HEAT.
FORMS = {
    "sections": (
        "[Info]\nProduct|Version\nArchive|1.0\n[Tracks]\nName|Start|Interval|Digits\n"
        + "".join(f"Ch{n}|2025-05-30 08:00:00|60|3\n" for n in range(50))
        + "[Data]\nTimestamp|pH|T [°C]\n"
        + rows("DATE {at:%H:%M:%S}|{odd}|{v}")
        + "[End]\n",
        "T",
    ),
    "stacked": (
        "First\nZeit [s]|Volumen [mL]|T [°C]\n"
        + rows("{s}|{odd}|{v}")
        + "Second\nVolumen [mL]|T [°C]|Zeit [s]\n"
        + rows("{odd}|1.5|{s}", 9),
        "T",
    ),
    "peaks, then the trace": (
        "[Peaks]\n# of Peaks|8\nPeak#|R.Time|Area\n"
        + rows("{n}|{v}|{odd}", 8)
        + "[Trace]\nInterval(msec)|600\nR.Time (min)|Intensity\n"
        + rows("{n}|{v}"),
        "Intensity",
    ),
    "two runs": ("Run 1\nTime (s)|T\n" + rows("{s}|{odd}", 9) + "Run 2\nTime (s)|T\n" + rows("{s}|{v}"), "T"),
    "names, units and more": (
        "FORM|Shed|Model|1\nTIMESTAMP|RECORD|Bath_Max|Bath_Min\nTS|RN|Deg C|Deg C\n||Max|Min\n"
        + rows("DATE {at:%H:%M:%S}|{n}|{odd}|{v}"),
        "Bath_Min",
    ),
    "groups over names": ("|Oxygen|Heat\nTime (s)|Ch1|Ch 1\n" + rows("{s}|{odd}|{v}"), "Heat Ch 1"),
    "merged cells": ("|Left||Right|\nTime (s)|pH|T|pH|T\n" + rows("{s}|7.5|{odd}|6.5|{v}"), "Right T"),
    "names on two lines": (
        "Time (s)|Program|Sample\n|Temperature|Temperature\n" + rows("{s}|{odd}|{v}"),
        "Sample Temperature",
    ),
    "time in pieces": ("Year|Month|Day|Hour|Minute|Second|T\n" + rows("{at:%Y|%m|%d|%H|%M|%S}|{v}"), "T"),
    "a date, hours and minutes": ("Date|Hr|Min|T\n" + rows("DATE|{at:%H|%M}|{v}"), "T"),
    "a day in pieces, and a clock": ("Year|Month|Day|Time|T\n" + rows("{at:%Y|%m|%d|%H:%M:%S}|{v}"), "T"),
    "day of year and HHMM": ("Year|Month|DOY|Hour|T\n" + rows("{at:%Y|%m|%j|%H%M}|{v}"), "T"),
    "pieces, with AM and PM": ("Day|Hour|Minute|Half|T\n" + rows("{at:%d|%I|%M|%p}|{v}"), "T"),
    "side by side": ("Time (s)|pH||Time (s)|T\n" + rows("{n}|{odd}||{s}|{v}"), "T"),
    "labelled, with words": (rows("{at:%H:%M:%S} pump=ON level: --- T: {v}°C 77°F ALARM HIGH"), "T"),
    "labelled, on two lines": (rows("{at:%H:%M:%S} pH: {odd}\nT: {v}"), "T"),
    "time, then a space": (rows("DATE {at:%H:%M:%S} {v}C| {odd}C| 23.5C"), "column 2"),
    "labelled": (rows("{at:%H:%M:%S} temp: {v} C  pH:{odd}"), "temp"),
    "labelled, in cells": (rows("DATE {at:%H:%M:%S}|Water temp={v}|pH={odd}"), "Water temp"),
    "a serial monitor": ("booting\n" + rows("{at:%H:%M:%S}.000 -> Humidity: {odd} % Temp: {v} C"), "Temp"),
    "events of the logger": ("#|Time (s)|T|Host\n" + rows("{n}|{s}|{v}|") + "30|1750||Logged\n", "T"),
}
SAVED = {
    "commas": lambda text: text.replace("|", ","),
    "tabs": lambda text: text.replace("|", "\t"),
    "decimal commas": lambda text: re.sub(r"(?<![:.\d])(\d+)\.(\d+)(?![.\d])", r"\1,\2", text).replace("|", ";"),
    "capitals": lambda text: text.upper().replace("|", ";"),
    "empty rows": lambda text: text.replace("|", ",").replace("\n", "\n\n"),
    "a title": lambda text: "Exported by the night shift\n\n" + text.replace("|", ","),
}


def spelt(text, layout):
    days = iter([START + timedelta(minutes=row) for row in range(COUNT)])
    return re.sub(r"DATE(?!\|HR)", lambda _: f"{next(days):{layout}}", text)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_however_it_is_saved(tmp_path, form, saved):
    text, name = FORMS[form]
    layout = ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y")[list(SAVED).index(saved) % 3]
    (path := tmp_path / "log.txt").write_text(SAVED[saved](spelt(text, layout)), "utf-8")
    channel = read_log(path).channel(name)
    assert (channel.values.tolist(), channel.times.round(6).tolist()) == (HEAT, [60 * row for row in range(COUNT)])


def test_it_says_which_table_it_read_and_another_can_be_chosen(tmp_path):
    (path := tmp_path / "log.csv").write_text(FORMS["stacked"][0].replace("|", ";"), "utf-8")
    assert (
        "Table: 1 'First' (30 rows).\nNot read (see --table): 2 'Second' (9 rows)." in command("observe", path).stdout
    )
    for choice in ("2", "second"):
        found = json.loads(command("observe", path, "--table", choice, "--json").stdout)
        assert (found["channels"]["T [°C]"]["max"], found["other_tables"]) == (1.5, ["1 'First' (30 rows)"])
    assert "1 'First' (30 rows); 2 'Second'" in command("observe", path, "--table", "3", code=2).stderr


def test_a_sheet_is_a_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Runs", 2])
    for name, level in (("Monday", 20), ("Tuesday", 30)):
        sheet = book.create_sheet(name)
        for row in [("Time (s)", "T"), *((second, level) for second in range(5))]:
            sheet.append(row)
    book.save(path := tmp_path / "log.xlsx")
    log = read_log(path)
    assert (log.table, log.other_tables) == ("sheet 'Monday'", ["sheet 'Sheet'", "sheet 'Tuesday'"])
    assert read_log(path, which="tuesday").channel("T").values[0] == 30


@pytest.mark.parametrize("note", ["added acid,stirred", "Time (s),T", "\nsensor swapped,restarted"])
def test_a_remark_or_a_repeated_header_begins_no_table(tmp_path, note):
    lines = rows("{s},{v}").splitlines()
    (path := tmp_path / "log.csv").write_text("\n".join(["Time (s),T", *lines[:9], note, *lines[9:]]))
    log = read_log(path)
    assert (log.channel("T").values.tolist(), len(log.skipped), log.other_tables) == (HEAT, 1, [])


def test_values_that_are_logged_only_when_they_change_are_not_lost(tmp_path):
    kept = [row for row in range(COUNT) if row % 5 < 3]
    lines = (f"{row},{HEAT[row] if row in kept else ''},7.5\n" for row in range(COUNT))
    (path := tmp_path / "log.csv").write_text("time,T,pH\n" + "".join(lines))
    found = json.loads(command("observe", path, "--json").stdout)
    assert (found["channels"]["T"]["invalid"], found["empty_cells"]) == (0, {"T": 12})


def test_the_advice_works_and_gives_no_readings_under_a_header_blocks_words(tmp_path):
    (path := tmp_path / "log.txt").write_text("Mode\tRamp\nFile\tthird\nStartOfData\n" + rows("{odd}\t{v}\t1.5"))
    with pytest.raises(InputError, match="--interval 1s"):
        read_log(path)
    assert read_log(path, interval=1).channel("column 2").values.tolist() == HEAT


def test_results_in_two_tables_are_matched_by_their_headings(tmp_path):
    (path := tmp_path / "r.csv").write_text(
        "sample,area,mass\nr1-1,5,6\n\nr1-2,failed,redo\nr1-3,7,8\nsample,mass,area\nr1-4,9,3\n"
    )
    tables = read_results(path, ["sample", "area"], 999, 9)
    assert [row.text("area") for table in tables for row in table] == ["5", "failed", "7", "3"]


def test_a_channel_that_is_logged_now_and_then_can_still_die(tmp_path):
    lines = (f"{row},{7 + row % 3 / 100 if row % 5 == 0 and row < 60 else ''},{20 + row % 2}\n" for row in range(200))
    (path := tmp_path / "log.csv").write_text("time,pH,T\n" + "".join(lines))
    assert "no valid reading since 56 s" in command("observe", path).stdout


def test_a_file_of_several_blocks_reads_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr("labd.tables.grid._JOINED", 3)
    (path := tmp_path / "log.csv").write_text("Title\ntime (s),T\n" + "".join(f"{n},{n % 997}\n" for n in range(9000)))
    assert read_log(path).channels[0].values.tolist() == [n % 997 for n in range(9000)]
