"""Logs as instruments and people save them."""

import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest

from labd.core.errors import InputError
from labd.observe.log import read_log
from labd.tables import read_results, source

START = datetime.fromisoformat("2024-03-13T23:58:30")  # so that the log runs past midnight
SECONDS = [30 * row for row in range(8)]
VALUES = [21.5, 21.75, 22.0, -0.25, 22.5, 1022.75, 23.0, 23.25]
HEADER = "Time (s),T (°C)\n"


def rows(layout="{s},{v}"):
    moments = [START + timedelta(seconds=s) for s in SECONDS]
    return "".join(
        layout.format(
            s=s,
            v=v,
            comma=str(v).replace(".", ","),
            at=at,
            minutes=s / 60,
            day=(at.hour * 3600 + at.minute * 60 + at.second) / 86400,
            unix=1_710_000_000_000 + 1000 * s,
        )
        + "\n"
        for s, v, at in zip(SECONDS, VALUES, moments, strict=True)
    )


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_read(channel):
    assert channel.values.tolist() == VALUES
    assert channel.times == pytest.approx(SECONDS, abs=1e-3)


CLEAN = HEADER + rows()
SHAPES = {
    "comma": CLEAN,
    "semicolon": CLEAN.replace(",", ";"),
    "tab": CLEAN.replace(",", "\t"),
    "decimal commas": "Zeit [s];T [°C]\n" + rows("{s};{comma}"),
    "quoted decimal commas": HEADER + rows('{s},"{comma}"'),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Latin-1": CLEAN.encode("latin-1"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": ("Müller – Lösung für die Prüfung\n" + CLEAN).encode("cp1252"),
    "UTF-16 with no BOM": CLEAN.replace(",", "\t").encode("utf-16-le"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,\n\n"),
    "title": "Run 7, reactor B\n\n" + CLEAN,
    "header block": "Logger,TX-2\nSerial,40211\nRate,30\nStarted,2024-03-13\n***End***\n" + CLEAN,
    "row of units": "Time,T\ns,°C\n" + rows(),
    "units in cells": "Time,T\n" + rows("{s} s,{v} °C"),
    "full-width digits": CLEAN.replace("21.5", "２１．５"),
    "full-width time": CLEAN.replace("\n30,", "\n３０,"),
    "minutes": "t/min,T (°C)\n" + rows("{minutes},{v}"),
    "day fractions": "Day fraction since midnight on \tT (°C)\n" + rows("{day:.10f}\t{v}"),
    "Unix milliseconds": "timestamp,T (°C)\n" + rows("{unix},{v}"),
    "ISO": "when,T (°C)\n" + rows("{at:%Y-%m-%dT%H:%M:%S},{v}"),
    "ISO with a zone": "when,T (°C)\n" + rows("{at:%Y-%m-%d %H:%M:%S}+01:00,{v}"),
    "AM/PM": "Date Time,T (°C)\n" + rows("{at:%m/%d/%y %I:%M:%S %p},{v}"),
    "day first": "Date,Time,T (°C)\n" + rows("{at:%d/%m/%Y,%H:%M:%S},{v}"),
    "dotted date": "Datum;T (°C)\n" + rows("{at:%d.%m.%Y %H:%M:%S};{comma}"),
    "named month": "Date,T (°C)\n" + rows("{at:%d-%b-%Y %H:%M:%S},{v}"),
    "time of day": "Time,T (°C)\n" + rows("{at:%H:%M:%S},{v}"),
    "newest first": HEADER + "".join(reversed(rows().splitlines(keepends=True))),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_reads_like_the_clean_file(saved, shape):
    log = read_log(saved(SHAPES[shape]))
    (channel,) = log.channels
    assert_read(channel)
    assert (channel.unit, log.skipped) == ("°C", [])


def test_text_named_xls(saved):
    assert_read(read_log(saved(SHAPES["tab"], "log.xls")).channel("T"))


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Run 7"], [], ["When", "T (°C)"]]:
        sheet.append(row)
    for seconds, value in zip(SECONDS, VALUES, strict=True):
        sheet.append([START + timedelta(seconds=seconds), value])
    book.save(tmp_path / "log.xlsx")
    assert_read(read_log(tmp_path / "log.xlsx").channel("T"))
    with pytest.raises(InputError, match=r"no sheet 'data2'.*'Data'"):
        read_log(tmp_path / "log.xlsx", sheet="data2")


def test_no_header(saved):
    assert_read(read_log(saved(rows())).channel("2"))


@pytest.mark.parametrize("header", ["", "T\n"])
def test_no_time_column(saved, header):
    path = saved(header + rows("{v}"))
    assert_read(read_log(path, interval=30).channels[0])
    with pytest.raises(InputError, match="--interval 1s"):
        read_log(path)


def test_long_format(saved):
    text = "time,sensor,value,unit\n" + rows("{s},bath,{v},°C\n{s},probe,7.01,pH") * 2
    log = read_log(saved(text.replace("bath", "Bath.", 1)))
    assert [(channel.name, channel.unit) for channel in log.channels] == [("bath", "°C"), ("probe", "pH")]
    assert log.channel("bath").values.tolist() == VALUES * 2


@pytest.mark.parametrize("note", ["added acid", "30 mg/L", "Time (s),T (°C)", ",pump restarted", "about 45,21.6"])
@pytest.mark.parametrize("line", [2, 5])
def test_notes_among_the_data_are_counted(saved, note, line):
    lines = CLEAN.splitlines()
    lines.insert(line - 1, note)
    log = read_log(saved("\n".join(lines)))
    assert_read(log.channel("T"))
    assert log.skipped == [line] or (line == 2 and log.above == 1)


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "OVERLOAD"])
def test_a_failed_reading_stays_as_an_invalid_one(saved, cell):
    values = read_log(saved(CLEAN.replace("22.5", cell))).channel("T").values
    assert np.isnan(values).nonzero()[0].tolist() == [4]


DAYS = "date,T\n" + "".join(f"0{day}/02/2024 12:00,2{day}\n" for day in (1, 2, 3))
FRACTIONS = "time,T\n" + "".join(f"0.500{row},2{row}\n" for row in range(5))


@pytest.mark.parametrize(
    ("text", "message", "option", "second_row"),
    [
        (DAYS, r"log.csv:3: .*day or the month.*--dates dmy or --dates mdy", {"dates": "dmy"}, (86400, 22)),
        ("t\tm\n0\t1,234\n1\t1,236\n", r"log.csv:2: '1,234'.*--decimal", {"decimal": ","}, (1, 1.236)),
        ("0,5\n1,6\n2,7\n", r"log.csv:1: .*one number or two columns.*--decimal", {"decimal": "."}, (1, 6)),
        (FRACTIONS, r"log.csv:2: .*--time-unit s or d", {"time_unit": "d"}, (8.64, 21)),
        ("Dauer,T\n0,20\n5,21\n", r"log.csv:1: .*--time", {"time": "dauer"}, (5, 21)),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(saved, text, message, option, second_row):
    with pytest.raises(InputError, match=message):
        read_log(saved(text))
    (channel,) = read_log(saved(text), **option).channels
    assert (channel.times[1], channel.values[1]) == pytest.approx(second_row)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows of readings"),
        ("Dear diary,\nnothing happened\n", "log.csv"),
        (HEADER + rows("{s},{comma}"), "log.csv:2: .*more cells than the header"),
        (HEADER + '0,"21\n' + rows() * 5, "log.csv:2: .*never closed"),
        (HEADER + "0," + "9" * 200_000 + "\n", "log.csv:2: cannot be split"),
        (",".join(["1.5"] * 2000) + "\n", "more than 1000 columns"),
        ("time,sensor,value\n" + "".join(f"{t},s{n},1\n" for t in range(3) for n in range(1200)), "limit is 1000"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 20, "neither text nor"),
        (bytes(5000), "neither text nor"),
        ((HEADER + rows()).encode("utf-16-be"), "neither text nor"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "Excel 97"),
        (b"PK\x03\x04 cut short", "not a complete .xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "file",
)
def test_a_bad_file_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(content))


def test_what_is_no_file_is_refused(tmp_path):
    for path, message in [(tmp_path, "not a file"), (tmp_path / "absent.csv", "cannot be read")]:
        with pytest.raises(InputError, match=message):
            read_log(path)


def test_an_oversized_file_is_refused_unread(saved, monkeypatch):
    path = saved(CLEAN)
    with path.open("r+b") as file:
        file.truncate(source.MAX_BYTES + 1_000_000)
    with pytest.raises(InputError, match="501 MB is over the limit of 500 MB"):
        read_log(path)
    monkeypatch.setattr(source, "MAX_BYTES", 1_000_000)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 3_000_000)
    with pytest.raises(InputError, match="3 MB is over the limit"):
        read_log(path)


def test_zero_bytes_from_a_power_cut_cost_one_row(saved):
    log = read_log(saved(HEADER + rows() * 20 + "\0" * 4096 + "\n" + rows()))
    assert (len(log.channels[0].values), log.skipped) == (168, [162])


def test_a_table_gives_rows_with_their_lines_and_units(saved):
    [table] = read_results(saved("Results\n\nSample;Yield %;Mass\nA-1;87,5;12 mg\nA-2;n/a;lost\n"), ["sample"], 999, 9)
    first, second = table
    assert (first.line, first.quantity(table.find("yield")), first.quantity("Mass")) == (4, (87.5, ""), (12, "mg"))
    assert second.quantity("Yield %") == (None, "")
    with pytest.raises(InputError, match=r"log\.csv:5: 'lost' under 'Mass' is not a number"):
        second.quantity("Mass")


def test_a_loggers_own_events_are_not_lost_readings(saved):
    log = read_log(saved("Time (s),T (°C),Host Connected\n" + rows("{s},{v},") + "215,,Logged\n"))
    assert_read(log.channel("T"))
    assert (log.skipped, log.ignored) == ([10], ["Host Connected"])
