"""One hub on a real PostgreSQL: connecting, outages, and moving state in and out."""

import shutil
import subprocess
import time

import pytest
from conftest import PROJECT, eventually, free_port, is_listening
from postgres import PASSWORD, program, unprivileged
from replicas import HOOK_SECRET, Replica

SCRIPTS = """
tool "count" { description = "d", run = function(_, ctx) return ctx.store.add("count") end }
flow "ship" { description = "d", webhook = { secret = "HOOK_SECRET" }, run = function(_, job)
  local count = job.step("count", function(ctx) return ctx.store.add("shipped") end, { once = true })
  job.approve("go", { by = "release" })
  return count
end }
flow "slow" { description = "d", uses = { read = { "." }, tools = { "count" } }, run = function(_, job)
  return job.step("wait", function(ctx)
    while not pcall(ctx.files.read, "go") do ctx.sleep(0.05) end
    return ctx.invoke("count")
  end)
end }"""
PGBOUNCER = """[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
default_pool_size = 3
"""


@pytest.fixture(autouse=True)
def scripts(hub, postgres):
    hub.write("tools/all.lua", SCRIPTS)
    hub.write(".env", f'HOOK_SECRET="{HOOK_SECRET}"')


def tables(postgres):
    return postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")


def dump(postgres):
    text = subprocess.run([program("pg_dump"), postgres.url], check=True, capture_output=True, text=True).stdout
    return [line for line in text.splitlines() if "restrict " not in line]


def ship(hub):
    hub.json("grant", "ben", "release")
    return hub.json("flow", "ship")


def finish(hub, run):
    hub.json("approve", run["approval"], "--as", "ben")
    eventually(lambda: hub.json("runs", "show", run["id"])["status"] == "done", "the run is done")
    return hub.json("runs", "show", run["id"])["value"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (PASSWORD, "another-password", "password authentication failed"),
        ("/postgres?", "/missing?", "create it with `createdb`"),
        ("127.0.0.1", "127.0.0.2", "check the URL's host, port"),
        ("postgres://", "mysql://", "this is not a PostgreSQL URL"),
        ("?", "?sslmode=require", "TLS"),
        ("?", "?sslmod=require", "sslmod"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(hub, postgres, monkeypatch, old, new, message):
    monkeypatch.setenv("HUBRUN_DATABASE_URL", f"{postgres.url}?".replace(old, new))
    for command in [["serve", "--port", "0"], ["call", "count"], ["runs"]]:
        result = hub.run(*command)
        assert result.returncode != 0
        assert message in result.stderr
        assert "-password" not in result.stderr
    assert tables(postgres) == []
    assert not (hub.root / ".hubrun/hub.db").exists()


def test_a_wrong_key_or_a_newer_schema_changes_nothing(hub, postgres, monkeypatch):
    hub.call("count")
    before = dump(postgres)
    with monkeypatch.context() as patch:
        patch.setenv("HUBRUN_KEY", "another key, long enough")
        assert "the key is not the one" in hub.run("serve", "--port", "0").stderr
        patch.delenv("HUBRUN_KEY")
        assert "HUBRUN_DATABASE_URL needs HUBRUN_KEY" in hub.run("call", "count").stderr
    assert dump(postgres) == before

    postgres.sql("UPDATE hubrun_format SET version = 99")
    before = dump(postgres)
    assert "format 99, from a newer hubrun" in hub.run("call", "count").stderr
    assert dump(postgres) == before


def test_the_url_and_the_key_may_be_in_dot_env(hub, postgres, monkeypatch):
    hub.call("count")
    monkeypatch.delenv("HUBRUN_DATABASE_URL")
    monkeypatch.delenv("HUBRUN_KEY")
    variables = f"\ufeffHUBRUN_DATABASE_URL={postgres.url}\r\nHUBRUN_KEY='a key for this test alone'\r\n"
    hub.write(".env", variables)
    assert hub.call("count")["value"] == 2

    hub.write(".env", f"{variables}not a variable")
    assert ".env:3" in hub.run("runs").stderr
    assert not (hub.root / ".hubrun/hub.db").exists()


def test_replicas_that_start_together_migrate_once(hub, postgres):
    replicas = [Replica(hub, wait=False) for _ in range(5)]
    for replica in replicas:
        eventually(lambda replica=replica: is_listening(replica.port) and replica.is_ready(), "it is ready")
    assert postgres.sql("SELECT version FROM hubrun_format") == ["2"]


def test_tls_checks_the_server_as_the_url_asks(hub, postgres, tmp_path, monkeypatch):
    def certificate(name):
        options = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost"]
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.crt"]
        extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:false"]
        subprocess.run(["openssl", "req", "-x509", *options, *files, *extensions], check=True, capture_output=True)
        return tmp_path / f"{name}.crt"

    own, other = certificate("own"), certificate("other")
    postgres.stop()
    postgres.settings |= {"ssl": "on", "ssl_cert_file": own, "ssl_key_file": own.with_suffix(".key")}
    (postgres.data / "pg_hba.conf").write_text("hostssl all all all scram-sha-256")
    postgres.start()

    def connects(host, query):
        monkeypatch.setenv("HUBRUN_DATABASE_URL", f"{postgres.url}?{query}".replace("127.0.0.1", host))
        return hub.run("call", "count").returncode == 0

    assert connects("127.0.0.1", "")
    assert connects("127.0.0.1", "sslmode=require&channel_binding=require")
    assert connects("localhost", f"sslmode=verify-full&sslrootcert={own}")
    assert connects("127.0.0.1", f"sslmode=verify-ca&sslrootcert={own}")
    assert not connects("127.0.0.1", f"sslmode=verify-full&sslrootcert={own}")
    assert not connects("localhost", f"sslmode=verify-full&sslrootcert={other}")
    assert not connects("localhost", "sslmode=verify-full")
    assert not connects("localhost", "sslmode=disable")


def test_replicas_work_through_pgbouncer_in_transaction_mode(hub, postgres, tmp_path, monkeypatch):
    port, users, config = free_port(), tmp_path / "users", tmp_path / "pgbouncer.ini"
    users.write_text(f'"hubrun" "{PASSWORD}"')
    config.write_text(PGBOUNCER.format(server_port=postgres.port, port=port, users=users))
    hub.start(unprivileged("pgbouncer", config), port)
    monkeypatch.setenv("HUBRUN_DATABASE_URL", postgres.url.replace(str(postgres.port), str(port)))

    replicas = [Replica(hub), Replica(hub)]
    token = hub.create_token("ana")
    counts = [replica.post("/api/tools/count", token).json()["value"] for replica in replicas * 10]
    assert counts == list(range(1, 21))
    assert finish(hub, ship(hub)) == 1
    assert hub.run("backup", tmp_path / "copy.db").returncode == 0
    assert hub.run("restore", tmp_path / "copy.db").returncode == 0
    assert len(hub.json("audit", "--tool", "count")) == 20
    assert "ERROR" not in hub.log.read_text()


def test_calls_are_refused_during_an_outage_and_a_run_goes_on_after_it(hub, postgres):
    replica = Replica(hub)
    token = hub.create_token("ana")
    run = hub.start([*replica.process.args[:3], "flow", "slow"], stdout=subprocess.PIPE)
    eventually(lambda: postgres.sql("SELECT status FROM steps") == ["running"], "the step has begun")

    postgres.stop()
    eventually(lambda: not replica.is_ready(), "it is not ready")
    (replica.root / "go").touch()
    time.sleep(0.5)
    assert replica.http.get("/healthz").status_code == 200
    assert replica.post("/api/tools/count", token).status_code == 503
    assert replica.deliver("ship", "1").status_code == 503

    postgres.start()
    eventually(replica.is_ready, "it is ready again")
    assert run.communicate(timeout=60)[0] == b"1\n"
    assert replica.post("/api/tools/count", token).json()["value"] == 2


def test_sigterm_does_not_wait_for_an_outage_to_end(hub, postgres):
    hub.write("hub.lua", 'hub "desk" { limits = { lease = "1h" } }')
    hub.write("tools/all.lua", SCRIPTS.replace('flow "slow" {', 'flow "slow" { webhook = { secret = "HOOK_SECRET" },'))
    replica = Replica(hub)
    replica.deliver("slow", "1")
    eventually(lambda: postgres.sql("SELECT status FROM steps") == ["running"], "the step has begun")
    postgres.stop()
    (replica.root / "go").touch()
    replica.process.terminate()
    # Waiting for the database would take a minute.
    assert replica.process.wait(45) == 0


def test_replicas_that_disagree_about_a_schedule_say_so(hub):
    for cron in ["0 0 29 2 *", "0 1 29 2 *"]:
        hub.write("flows/f.lua", f'flow "f" {{ description = "d", schedule = "{cron}", run = function() end }}')
        Replica(hub)
    hub.wait_for_log("another server has a different `schedule`")


def test_a_read_only_database_is_not_ready(hub, postgres):
    replica = Replica(hub)
    postgres.sql("ALTER SYSTEM SET default_transaction_read_only = on")
    postgres.sql("SELECT pg_reload_conf()")
    eventually(lambda: not replica.is_ready(), "it is not ready")


def test_migrate_keeps_a_waiting_run_and_refuses_a_hub_in_use_or_a_used_database(hub, postgres, monkeypatch):
    with monkeypatch.context() as on_sqlite:
        on_sqlite.delenv("HUBRUN_DATABASE_URL")
        run = ship(hub)
        token = hub.create_token("ana")
        hub.serve()
        assert "the hub is in use" in hub.run("migrate", postgres.url).stderr
        hub.stop()
        assert tables(postgres) == []
        audit = hub.json("audit")
        moved = hub.json("migrate", postgres.url)
        assert (moved["open_runs"], moved["pending_approvals"]) == (1, 1)
        assert "the database is not empty" in hub.run("migrate", postgres.url).stderr
        assert "its state was copied to 127.0.0.1" in hub.run("runs").stderr

    assert [row for row in hub.json("audit") if row["tool"] != "hubrun:migrate"] == audit
    assert Replica(hub).post("/api/tools/count", token).json()["value"] == 1
    assert finish(hub, run) == 1


def test_a_backup_crosses_between_the_databases(hub, postgres, tmp_path, monkeypatch):
    shutil.copy(PROJECT / "tests/formats/tools.lua", hub.root / "tools/all.lua")
    shutil.copy(PROJECT / "tests/formats/1.db", tmp_path)
    monkeypatch.setenv("HUBRUN_EMBEDDINGS", "off")
    assert "the key is not the one" in hub.run("restore", tmp_path / "1.db").stderr

    postgres.sql("CREATE DATABASE other")
    monkeypatch.setenv("HUBRUN_DATABASE_URL", postgres.url.removesuffix("postgres") + "other")
    monkeypatch.setenv("HUBRUN_KEY", "the key of tests/formats")
    assert hub.json("restore", tmp_path / "1.db")["runs_stopped"] == 1
    assert hub.call("count")["value"] == 2
    runs = hub.json("runs")
    hub.json("backup", tmp_path / "2.db")

    monkeypatch.delenv("HUBRUN_DATABASE_URL")
    hub.json("restore", tmp_path / "2.db")
    assert (hub.call("count")["value"], hub.call("recall")["value"], hub.json("runs")) == (3, 21, runs)
    assert "a green sofa" in hub.run("call", "search_thoughts", "query=sofas", "--as", "ana").stdout
