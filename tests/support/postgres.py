"""A PostgreSQL server of the test's own, on loopback."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.command import eventually

PASSWORD = "t0p/s3cret@db"
QUOTED = "t0p%2Fs3cret%40db"


def initdb():
    """Debian keeps the server's programs off the PATH."""
    return str(max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default="initdb"))


class Postgres:
    def __init__(self, folder):
        self._folder, self._programs = folder, Path(shutil.which(initdb())).resolve().parent
        self._user = {"user": "nobody", "cwd": folder} if getpass.getuser() == "root" else {}  # it refuses root
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://labd:{QUOTED}@127.0.0.1:{self.port}/postgres"
        self._server = None
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, "nobody")
        options = ["-U", "labd", "--pwfile", folder / "password", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C"]
        command = [self._programs / "initdb", "-D", folder / "data", "--no-sync", *options]
        subprocess.run(command, check=True, capture_output=True, **self._user)

    def start(self):
        if self._server:
            return
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=16MB"]
        command = [self._programs / "postgres", "-D", self._folder / "data", "-p", str(self.port)]
        with (log := self._folder / "log").open("a") as out:
            self._server = subprocess.Popen(
                [*command, *(f"--{each}" for each in settings)], stdout=out, stderr=out, **self._user
            )

        def ready():
            assert self._server.poll() is None, log.read_text()
            asking = [self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "labd"]
            return subprocess.run(asking).returncode == 0

        eventually(ready)

    def stop(self):
        """With no goodbye to its clients, and no checkpoint."""
        if self._server:
            self._server.send_signal(signal.SIGQUIT)
            self._server.wait()
            self._server = None

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        import psutil

        os.kill(self._server.pid, signal.SIGSTOP)
        processes = [server := psutil.Process(self._server.pid), *server.children()]
        try:
            for each in processes:
                each.suspend()
            yield
        finally:
            for each in reversed(processes):
                each.resume()


@contextmanager
def postgres():
    """Not below pytest's temporary folder, which only its owner may enter."""
    with tempfile.TemporaryDirectory(prefix="labd-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
