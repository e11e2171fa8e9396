"""A real PostgreSQL server on loopback, with passwords. The benchmarks use it too."""

import glob
import os
import shutil
import signal
import subprocess
import time

PASSWORD = "the-database-password"
# Debian keeps the server's programs out of PATH.
SEARCH_PATH = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin"), "/usr/sbin"])


def program(name):
    path = shutil.which(name, path=SEARCH_PATH)
    assert path, f"{name} is not installed"
    return path


def unprivileged(name, *args):
    """PostgreSQL and pgbouncer refuse to run as root."""
    wrapper = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.getuid() == 0 else []
    return [*wrapper, program(name), *map(str, args)]


class Postgres:
    def __init__(self, folder, port, **settings):
        self.data = folder / "postgres"
        self.port = port
        self.settings = {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | settings
        self.url = f"postgres://hubrun:{PASSWORD}@127.0.0.1:{port}/postgres"
        (folder / "password").write_text(PASSWORD)
        options = ["--no-sync", "--username=hubrun", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        initdb = unprivileged("initdb", *options, "--pwfile", folder / "password", self.data)
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL)
        self.start()

    def start(self):
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        with self.data.with_suffix(".log").open("a") as log:
            self.process = subprocess.Popen(unprivileged("postgres", "-D", self.data, *options), stderr=log)
        while subprocess.run([program("pg_isready"), "-q", "-d", self.url], check=False).returncode:
            assert self.process.poll() is None, self.data.with_suffix(".log").read_text()
            time.sleep(0.05)

    def stop(self):
        """As in a crash: connections are cut, and the next start recovers from the write-ahead log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def sql(self, statement):
        """Returns the rows as lines."""
        command = [program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.url, "-c", statement]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
