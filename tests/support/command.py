"""The `labd` command as users run it: in a process of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

LABD = [sys.executable, "-m", "labd"]
_UNWANTED = (
    "LABD_",
    "OPENAI_",
    "LANG",
    "PYTHONDONTWRITEBYTECODE",
)  # the last would have each process compile labd anew


def environment(**extra):
    """With no setting of the developer's own that could point at a real bench or a public server."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(_UNWANTED)}
    return inherited | {"PYTHONUTF8": "1", "COLUMNS": "200"} | {key: str(value) for key, value in extra.items()}


def labd(*arguments, code=0, cwd=None, stdin=None, **env):
    """Run a command to its end. `code` is the exit code that it must give; None takes any."""
    done = subprocess.run(
        [*LABD, *map(str, arguments)],
        capture_output=True,
        text=True,
        input=stdin or "",
        cwd=cwd,
        env=environment(**env),
    )
    assert "Traceback" not in done.stderr, done.stderr[-4000:]
    assert code is None or done.returncode == code, (
        f"exit {done.returncode}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    )
    return done


def labd_json(*arguments, **options):
    return json.loads(labd(*arguments, "--json", **options).stdout)


@contextmanager
def started(*arguments, log, cwd=None, **env):
    """A command in the background, with all that it prints in the file `log`. It is killed on leaving."""
    with log.open("a") as out:
        process = subprocess.Popen(
            [*LABD, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            cwd=cwd,
            env=environment(**env),
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def eventually(look, within=90):
    """The first true value of `look()`. The deadline only guards against a hang; it measures nothing."""
    deadline = time.monotonic() + within
    while True:
        began = time.monotonic()
        if found := look():
            return found
        assert began < deadline, f"not within {within} s"
        time.sleep(min(0.05 + 5 * (time.monotonic() - began), 0.25))  # a dear look must not take the CPU from the rest
