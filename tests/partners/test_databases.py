"""Declared databases, on a real PostgreSQL."""

import json
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import eventually, free_port
from postgres import PASSWORD, Postgres, unprivileged

SCRIPT = """
database "main" { url = "${SHOP_URL}", max_connections = 1, max_rows = 100 }
database "reader" { url = "${SHOP_URL}", read_only = true, max_connections = 1 }
database "wide" { url = "${SHOP_URL}", max_connections = 3 }
for name, timeout in pairs { sql = 30, hasty = 0.5 } do
  tool(name, {
    description = "d", schema = { type = "object" }, timeout = timeout, uses = { sql = { "main", "reader", "wide" } },
    run = function(args, ctx) return ctx.sql[args.method](args.database, args.statement, args.values) end,
  })
end
"""
SLEEPING = "select count(*) from pg_stat_activity where state = 'active' and query = 'select pg_sleep(60)'"


class Shop:
    def __init__(self, hub, server):
        self.hub, self.server = hub, server

    def serve(self):
        self.hub.serve()
        self.token = self.hub.create_token("ana")

    def call(self, method, statement, values=None, database="main", tool="sql"):
        args = {"method": method, "database": database, "statement": statement, "values": values}
        body = json.dumps({name: value for name, value in args.items() if value is not None}).encode()
        headers = {"authorization": f"Bearer {self.token}", "content-type": "application/json"}
        try:
            return json.load(
                urllib.request.urlopen(urllib.request.Request(f"{self.hub.url}/api/tools/{tool}", body, headers))
            )
        except urllib.error.HTTPError as error:
            return json.load(error)

    def value(self, *args, **options):
        result = self.call(*args, **options)
        assert result["outcome"] == "ok", result
        return result["value"]

    def one(self, expression, *values):
        return self.value("query", f"select {expression} as x", list(values))[0]["x"]


@pytest.fixture
def unserved_shop(hub, tmp_path, monkeypatch):
    server = Postgres(tmp_path, free_port(), fsync="off")
    server.sql("create table items (id int primary key, name text); insert into items values (1, 'Lamp')")
    server.sql("create type mood as enum ('ok', 'sad'); create type size as enum ('s', 'm')")
    monkeypatch.setenv("SHOP_URL", server.url)
    hub.remove_scripts()
    hub.write("tools/sql.lua", SCRIPT)
    yield Shop(hub, server)
    hub.stop()
    server.stop()


@pytest.fixture
def shop(unserved_shop):
    unserved_shop.serve()
    return unserved_shop


def test_values_keep_their_meaning_in_both_directions(shop):
    for kind, value in [
        ("bigint", 2**63 - 1),
        ("real", 0.1),
        ("float8", "-Infinity"),
        ("boolean", False),
        ("text", "'); drop table items; -- é"),
        ("mood", "sad"),
        ("mood[]", ["ok", "sad"]),
        ("text[]", ['a"b', "c,\\d", "NULL", "{}"]),
        ("int[]", [[1, 2], [3, 4]]),
        ("int[]", []),
        ("jsonb", {"a": [1, {"b": "c"}]}),
        ("json", [1, "a"]),
        ("jsonb[]", [{"a": 1}, [2]]),
        ("uuid", "0b9f2a1c-7d3e-4f60-9a51-2c8e7b6d5f40"),
        ("timestamptz", "1999-12-31T23:59:59.25Z"),
        ("timestamp", "2027-01-31T09:30:00Z"),
        ("date", "1970-01-01"),
        ("date", "infinity"),
        ("time", "09:30:00.5"),
        ("interval", "P14M3DT-5.5S"),
        ("inet", "10.0.0.0/8"),
        ("bytea", "a\\b"),
    ]:
        assert shop.one(f"$1::{kind}", value) == value, kind
    assert shop.one("'2027-01-31 10:30+01'::timestamptz") == "2027-01-31T09:30:00Z"
    assert shop.one("$1::timestamptz", 1.5) == "1970-01-01T00:00:01.5Z"
    assert "not UTF-8" in shop.call("query", "select $1::text", [{"hubrun:bytes": "/w=="}])["error"]
    assert shop.one("$1::int is null", None) is True
    assert shop.server.sql("select count(*) from items") == ["1"]


def test_numeric_is_the_text_that_the_server_would_print(shop):
    numbers = ["0", "0.00", "-0.00005", "10000", "1e30", "123456789012345678.000000001", "1e-20", "NaN", "-19.90"]
    rows = shop.value("query", "select n, n::text as text from unnest($1::numeric[]) n", [numbers])
    assert len(rows) == len(numbers) and all(row["n"] == row["text"] for row in rows), rows


def test_mistakes_are_explained(shop):
    for statement, values, message in [
        ("select generate_series(1, 1000000000)", [], "more than 100 rows"),
        ("select 1 as a, 2 as a", [], "two columns are named `a`"),
        ("select point(1, 2) as p", [], "select it as `p::text`"),
        ("select $1::int + $2::int", [1], "takes 2 values, and got 1"),
        ("select 1; delete from items", [], "multiple commands"),
        ("select nme from items", [], '"items.name"'),
    ]:
        assert message in shop.call("query", statement, values)["error"]
    eventually(
        lambda: shop.server.sql(SLEEPING.replace("= 'select pg_sleep(60)'", "like 'select gen%'")) == ["0"], "it ends"
    )


def test_a_transaction_does_all_or_nothing(shop):
    insert = "insert into items values ($1, 'Rug') returning id"
    assert "statement 2: duplicate key" in shop.call("transaction", [[insert, [2]], [insert, [1]]])["error"]
    assert "cannot run `commit`" in shop.call("transaction", [[insert, [2]], "commit", [insert, [1]]])["error"]
    assert shop.call("transaction", [[insert, [2]], "do $$ begin commit; end $$"])["outcome"] == "error"
    assert shop.value("transaction", [[insert, [2]], [insert, [3]]]) == [[{"id": 2}], [{"id": 3}]]
    assert shop.value("execute", insert, [4]) == {"changes": 1, "rows": [{"id": 4}]}


def test_nothing_makes_a_read_only_database_or_a_query_write(shop):
    shop.server.sql("create function wipe() returns void language sql as 'delete from items'")
    write = "with gone as (delete from items returning id) select * from gone"
    for statements in [
        [write],
        ["select wipe()"],
        ["explain analyze delete from items"],
        ["set transaction read write", write],
        ["select set_config('transaction_read_only', 'off', true)", write],
        ["select set_config('default_transaction_read_only', 'off', false)", "commit", write],
        ["do $$ begin reset transaction_read_only; delete from items; end $$"],
        ["select set_config('transaction_read_only', null, true)", write],
    ]:
        result = shop.call("transaction", statements, database="reader")
        assert result["outcome"] in ("error", "denied"), (statements, result)
    assert "read-only transaction" in shop.call("query", write)["error"]
    shop.call("query", "select set_config('transaction_read_only', null, true), wipe()", database="reader")
    assert shop.server.sql("select count(*) from items") == ["1"]


def assert_session_is_reset(shop):
    shop.server.sql("create role other")
    before = shop.one("pg_backend_pid()")
    shop.value(
        "transaction",
        [
            "create temp table items (id int)",
            "select pg_advisory_lock(1), set_config('shop.tenant', '7', false), 'ok'::mood",
            "set timezone = 'Asia/Tokyo'",
            "listen news",
            "declare kept cursor with hold for select 1",
            "do $$ begin execute 'prepare own as select 1'; end $$",
            "set role other",
        ],
    )
    state = """array[(select count(*) from items)::text, current_user::text, current_setting('shop.tenant', true),
        (current_setting('timezone') = 'Asia/Tokyo')::text, ((select count(*) from pg_listening_channels())
        + (select count(*) from pg_locks where locktype = 'advisory') + (select count(*) from pg_cursors where is_holdable)
        + (select count(*) from pg_prepared_statements where from_sql))::text]"""
    assert shop.one(state) == ["1", "hubrun", "", "false", "0"]
    assert shop.one("pg_backend_pid()") == before, "the connection is reused"
    assert shop.one("'m'::size") == "m"


def test_nothing_of_one_calls_session_reaches_the_next(shop):
    assert_session_is_reset(shop)


def test_it_works_through_pgbouncer(unserved_shop, tmp_path, monkeypatch):
    shop, port = unserved_shop, free_port()
    (tmp_path / "users").write_text(f'"hubrun" "{PASSWORD}"\n')
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={shop.server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\npool_mode = transaction\ndefault_pool_size = 1\n"
        f"auth_type = scram-sha-256\nauth_file = {tmp_path}/users\n"
    )
    shop.hub.start(unprivileged("pgbouncer", tmp_path / "pgbouncer.ini"), port)
    monkeypatch.setenv("SHOP_URL", shop.server.url.replace(f":{shop.server.port}/", f":{port}/"))
    shop.serve()
    assert_session_is_reset(shop)
    # Each timeout sends a cancel request, which pgbouncer passes on only while its sender waits.
    for _ in range(5):
        assert shop.call("query", "select pg_sleep(60)", tool="hasty")["outcome"] == "timeout"
        eventually(lambda: shop.server.sql(SLEEPING) == ["0"], "the statement has ended")
    assert shop.server.data.with_suffix(".log").read_text().count("canceling statement due to user request") == 5


def test_a_timeout_or_a_cancellation_ends_the_statement_on_the_server(shop):
    assert shop.call("query", "select pg_sleep(60)", tool="hasty")["outcome"] == "timeout"
    eventually(lambda: shop.server.sql(SLEEPING) == ["0"], "the statement has ended")

    args = json.dumps({"method": "execute", "database": "main", "statement": "select pg_sleep(60)"})
    shop.hub.write("tools/patient.lua", 'override "sql" { timeout = "10m" }')
    process = shop.hub.start([*shop.hub.command, "call", "sql", "--args", args])
    eventually(lambda: shop.server.sql(SLEEPING) == ["1"], "the statement runs")
    process.send_signal(2)
    process.wait()
    assert shop.server.sql("select pg_sleep(0.5)") is not None and shop.server.sql(SLEEPING) == ["0"]


def test_doctor_connects_to_each_database(unserved_shop):
    def statuses():
        return {finding["status"] for finding in unserved_shop.hub.json("doctor") if finding["check"] == "sql"}

    assert statuses() == {"ok"}
    unserved_shop.server.stop()
    assert statuses() == {"failed"}
    unserved_shop.server.start()


def test_calls_share_a_bounded_pool_that_survives_a_restart(shop):
    def backend(_):
        return shop.value("query", "select pg_backend_pid() as id, pg_sleep(0.05)", database="wide")[0]["id"]

    with ThreadPoolExecutor(12) as pool:
        assert len(set(pool.map(backend, range(24)))) <= 3
    shop.server.stop()
    assert "cannot connect" in shop.call("query", "select 1", database="wide")["error"]
    shop.server.start()
    assert backend(None)


def test_tls_checks_the_certificate_and_no_error_shows_the_url(unserved_shop, tmp_path, monkeypatch):
    shop = unserved_shop
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *options], check=True)
    shop.server.stop()
    shop.server.settings |= {"ssl": "on", "ssl_key_file": key, "ssl_cert_file": certificate}
    shop.server.start()

    def query(url):
        monkeypatch.setenv("SHOP_URL", url)
        statement = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
        return shop.hub.call("sql", method="query", database="main", statement=statement)

    verified = f"{shop.server.url}?sslmode=verify-full&sslrootcert={certificate}"
    assert query(verified.replace("127.0.0.1", "localhost"))["value"] == [{"ssl": True}]
    for url, reason in [(verified, "certificate"), (shop.server.url.replace(PASSWORD, "wrong"), "password")]:
        error = query(url)["error"]
        assert reason in error and "hubrun" not in error and "127.0.0.1" not in error
    assert PASSWORD not in shop.hub.run("audit", "--json").stdout
