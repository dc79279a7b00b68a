import openpyxl
import pytest

from labd.campaign.warm_start import earlier_trials
from labd.core.errors import FileError
from labd.experiment.loading import parse_experiment
from labd.store.store import Store
from tests.support.daemon import command, daemon_thread
from tests.support.simulated import Simulated

LAB = "simulation: {operator: [{values: {area: 40}}]}"
EXPERIMENT = """\
parameters:
  heat: {min: 30 degC, max: 90 degC}
  amount: {min: 1 mL, max: 5 mL}
  base: {choices: [KOH, Et3N]}
procedure:
  - ask: {message: The area?, unit: '%', timeout: 1 h, name: area}
results:
  yield: {is: $area * 2, min: 0 %, max: 100 %}
goal: {maximize: yield}
budget: {steps: 1}
"""
HEAD = "heat,amount,base,yield\n"


@pytest.fixture
def bench(tmp_path):
    return Simulated(LAB, tmp_path / "state")


def written(bench, table, experiment=EXPERIMENT, entries="old.csv"):
    (bench.folder.parent / "old.csv").write_text(table, "utf-8")
    (path := bench.folder.parent / "experiment.yaml").write_text(f"{experiment}warm_start: [{entries}]\n")
    return path


def read(bench, *arguments, simulated=True, **options):
    with Store(bench.folder) as store:
        return earlier_trials(bench.experiment(written(bench, *arguments, **options)), store, simulated=simulated)


def hill():
    rows = [(heat, amount, base) for heat in range(30, 91, 15) for amount in (1, 2.5, 5) for base in ("KOH", "Et3N")]
    return HEAD + "".join(
        f"{heat},{amount},{base},{90 - (heat - 68) ** 2 / 30 - 2 * (amount - 3) ** 2 - 15 * (base == 'KOH')}\n"
        for heat, amount, base in rows
    )


@pytest.mark.parametrize(
    "table",
    [
        HEAD + "60,2.5,KOH,71.5\n",
        "My screen\n\nNo.;YIELD [%];Base;Amount (µL);Heat / °C;notes\n\n1;71,5;koh;2500;60;fine\n",
        "heat (K),amount,base,yield\n333.15,0.0025 L,KOH ,71.5%\n",
        "heat\tamount\tbase\tyield\n°F\tmL\t\t%\n140\t2.5\tKOH\t71.5\n",
        "heat,amount,base,area\n60,2.5,KOH,35.75\n",
        HEAD + "60,2.5,KOH,71.5\n70,2,KOH,\n80,2,Et3N,n/a\nchecked by me,,,\n",
        HEAD + "70,2,KOH,PENDING\n60,2.5,KOH,71.5\n80,2,Et3N,pending\n",
        "NAME,heat,amount,base,yield,strategy\nTYPE,DATA,DATA,DATA,DATA,METADATA\n0,60,2.5,KOH,71.5,LHS\n",
    ],
)
def test_a_table_as_people_save_it(bench, table):
    [trial] = read(bench, table)
    assert (trial.parameters, trial.results["yield"]) == (
        {"heat": pytest.approx(60), "amount": 2.5, "base": "KOH"},
        71.5,
    )


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("heat,amont,base,yield\n60,2,KOH,70\n", r"old.csv:1: .*amount.*did you mean 'amont'"),
        ("heat,amount,base,yield,Yield (%)\n60,2,KOH,70,75\n", r"old.csv:1: several columns are headed yield"),
        ("heat,amount,base\n60,2,KOH\n", r"old.csv:1: .*headed yield"),
        (HEAD + "60,2,KOH,70\n60,2,KOH,140\n", r"old.csv:3: yield came to 140 %"),
        (HEAD + "60,2,KOH,70\n60,,KOH,70\n\nhot,2,KOH,5\n", r"old.csv:3: .* no amount.*\n.*old.csv:5: 'hot'"),
        (HEAD + "60,2500,KOH,70\n", r"old.csv:2: .*check its unit"),
        (HEAD + "60,2 g,KOH,70\n", r"old.csv:2: .*amount.*expected a volume"),
        (HEAD + "60,2,KOH,0.7\n", r"old.csv:1: .*fractions"),
        (HEAD + "60,2,KOH,\n", r"no trial with yield"),
        (HEAD + "60,2,KOH,70\n" * 5001, r"more than 5000"),
    ],
    ids=lambda value: value[-30:],
)
def test_an_error_names_the_file_and_the_line(bench, table, said):
    with pytest.raises(FileError, match=rf"(?s)experiment.yaml:11: warm_start: .*{said}"):
        read(bench, table)


def test_a_choice_that_is_a_quantity_is_found_in_any_spelling(bench):
    experiment = EXPERIMENT.replace("[KOH, Et3N]", "[0.5 mL, 1 mL]")
    trials = read(bench, "heat;amount;base (uL);yield\n60;2;500;70\n60;2;1,0 mL;70\n", experiment)
    assert [trial.parameters["base"] for trial in trials] == ["0.5 mL", "1 mL"]


def test_earlier_trials_are_judged_by_todays_requirement(bench):
    experiment = EXPERIMENT.replace("maximize: yield", "maximize: yield, require: $amount < 3 mL")
    assert [each.margin > 0 for each in read(bench, HEAD + "60,2,KOH,70\n60,4,KOH,80\n", experiment)] == [True, False]


def test_the_first_trial_goes_to_the_top_and_earlier_ones_count_for_neither_budget_nor_target(bench):
    run = bench.run(written(bench, hill(), EXPERIMENT.replace("maximize: yield", "maximize: yield, target: 85 %")))
    assert "budget of 1" in run.reason
    with Store(bench.folder) as store:
        [trial] = store.trials.all()
    assert trial.parameters == {"heat": pytest.approx(68, abs=5), "amount": pytest.approx(3, abs=1), "base": "Et3N"}


def test_a_run_and_its_export_give_the_same_trials_in_todays_units(bench, tmp_path):
    bench.run(EXPERIMENT.replace("steps: 1", "steps: 3").replace("1 mL, max: 5 mL", "1000 uL, max: 5000 uL"))
    command("export", "r1", "--out", tmp_path / "out", "--state", bench.folder)
    of_run, of_file = (read(bench, "", entries=each) for each in ("r1, R1", "out/trials.csv"))
    assert [each.source for each in of_run] == ["r1-1", "r1-2", "r1-3"]
    assert all(1 <= each.parameters["amount"] <= 5 for each in of_run)
    assert [(each.parameters, each.results) for each in of_run] == [(each.parameters, each.results) for each in of_file]
    for entry in ("r1", "out/trials.csv"):
        with pytest.raises(FileError, match="was simulated"):
            read(bench, "", entries=entry, simulated=False)


def test_nothing_is_queued_after_an_error(bench):
    with pytest.raises(FileError, match=r"(?s)missing.csv: cannot be read.*unknown run 'r7'"):
        bench.run(written(bench, "", entries="missing.csv, r7"))
    with Store(bench.folder) as store:
        assert not store.runs.all()


def test_check_reads_it_and_points_out_what_is_not_on_offer(bench, tmp_path):
    (lab := tmp_path / "lab.yaml").write_text(LAB)
    options = ("--lab", lab, "--state", tmp_path / "none")
    said = command("check", written(bench, HEAD + "60,2,KOH,70\n60,2,Et2N,70\n"), *options).stdout
    assert "2 earlier trials; 1 outside the ranges or choices, such as old.csv:3 (base = Et2N)" in said
    assert "old.csv:2" in command("check", written(bench, HEAD + "60,2,KOH,170\n"), *options, code=2).stderr
    assert not (tmp_path / "none").exists()


def test_a_continued_run_does_not_need_the_file(tmp_path):
    bench = Simulated("name: lab", tmp_path / "state")
    bench.bench.patient = True
    experiment = bench.experiment(written(bench, hill(), EXPERIMENT.replace("steps: 1", "steps: 2")))
    with daemon_thread(bench) as daemon:
        daemon.call(lambda: daemon.service.queue.submit(experiment, "tester"))
        daemon.question()
    (tmp_path / "old.csv").unlink()
    with daemon_thread(bench) as daemon:
        for _ in range(2):
            daemon.post("questions/answer", question=daemon.question()["id"], values={"area": "44 %"})
        second = daemon.until("r1", "completed")["trials"][1]["parameters"]
    assert (second["heat"], second["base"]) == (pytest.approx(68, abs=8), "Et3N")


@pytest.mark.parametrize("entry", ["key", "link.csv", '"a\\0.csv"'])
def test_only_a_table_is_opened_since_an_error_quotes_it_to_whoever_submitted_the_run(bench, tmp_path, entry):
    (tmp_path / "key").write_text("private\nwords\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "key")
    experiment = parse_experiment(f"{EXPERIMENT}\nwarm_start: [{entry}]", bench.lab, str(tmp_path / "e.yaml"))
    with pytest.raises(FileError, match=r"nor a \.csv, \.tsv, \.txt or \.xlsx file"):
        earlier_trials(experiment, None, simulated=True)


def test_the_sheet_that_has_the_columns_is_read(bench):
    book = openpyxl.Workbook()
    book.active.append(["Campaign", "Runs"])
    book.active.append(["screen", 1])
    sheet = book.create_sheet("Results")
    for row in (HEAD.strip().split(","), [60, 2.5, "KOH", 71.5]):
        sheet.append(row)
    book.save(bench.folder.parent / "book.xlsx")
    assert [each.results["yield"] for each in read(bench, "", entries="book.xlsx")] == [71.5]
