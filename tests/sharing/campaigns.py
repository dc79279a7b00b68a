"""A campaign in which the test types each result, and so decides what happens when."""

import uuid

from tests.support.command import eventually

ASK = "- ask: {message: The yield?, unit: '%', timeout: 1 h, name: yield}"


def campaign(steps, *, goal="{maximize: yield}", procedure=ASK, release_after="1 h", more=""):
    """Gives a name that no other test has, and the experiment file."""
    name = uuid.uuid4().hex
    return name, (
        "parameters:\n"
        "  heat: {min: 30 degC, max: 90 degC}\n"
        "  base: {choices: [KOH, TEA]}\n"
        f"procedure:\n{procedure}\n"
        f"goal: {goal}\n"
        f"budget: {{steps: {steps}}}\n"
        f"shared: {{campaign: '{name}', release_after: {release_after}}}\n{more}"
    )


def answer(daemon, value):
    """End the trial that is under way, once there is one, with this yield."""
    daemon.post("questions/answer", question=daemon.question()["id"], values={"yield": f"{value} %"})


def heard(daemon, run="r1"):
    """Each trial of the campaign that this bench knows of, as its bench and its yield or status."""
    trials = daemon.get(f"runs/{run}")["shared"]["trials"]
    return sorted(((each["bench"], each["results"].get("yield", each["status"])) for each in trials), key=str)


def hears(daemon, *trials, run="r1"):
    eventually(lambda: heard(daemon, run) == sorted(trials, key=str))


def optuna_trials(database, name):
    """The study as Optuna's own tools see it."""
    import optuna

    storage = optuna.storages.RDBStorage(database.url.replace("postgresql:", "postgresql+psycopg:"))
    try:
        return optuna.load_study(study_name=f"{name} (simulated)", storage=storage).trials
    finally:
        storage.engine.dispose()


def delivered(database, name):
    trials = optuna_trials(database, name)
    return sorted((each.user_attrs["bench"], each.value) for each in trials if each.state.name == "COMPLETE")
