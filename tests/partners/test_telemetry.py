"""Traces are decoded by OpenTelemetry's own library, and metrics are read by Prometheus's own tool."""

import gzip
import json
import os
import re
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import PROJECT, Hub, eventually, free_port
from models import Call
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

TRACE_ID, CALLER_SPAN_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE_ID}-{CALLER_SPAN_ID}-01"
ARGUMENT, SECRET = "an-argument-4711", "a-secret-value-0815"

WAREHOUSE = """
tool "stock" { description = "d", params = { sku = t.string() },
  uses = { http = { "${ECHO}" }, env = { "ECHO" }, secrets = { "TOKEN" } },
  run = function(args, ctx) return ctx.http.get(ctx.env.ECHO .. "/" .. args.sku .. "?key=" .. ctx.secrets.TOKEN).status end }
"""
DESK = """
agent "clerk" { model = "openai/m", flows = { "order" } }
mcp "warehouse" { url = "${WAREHOUSE}/mcp", headers = { Authorization = "Bearer ${WAREHOUSE_TOKEN}" } }
flow "order" { description = "d", params = { sku = t.string() }, uses = { tools = { "mcp__warehouse" } }, run = function(args, job)
  job.step("count", function(ctx) ctx.log "counting" return ctx.tools.mcp__warehouse__stock(args) end)
  job.step("note " .. args.sku, function() end)
  job.approve("go", { by = "finance" })
  job.step("ship", function() error("cannot ship " .. args.sku) end)
end }
"""
ECHO = 'tool "echo" { description = "d", run = function() return "here" end }'


@dataclass
class Received:
    service: str
    span: Span

    def attribute(self, key):
        (value,) = [entry.value for entry in self.span.attributes if entry.key == key]
        return getattr(value, value.WhichOneof("value"))


class Collector(ThreadingHTTPServer):
    """It also answers GET, as the API that a tool calls."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), CollectorHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies, self.spans, self.headers = [], [], {}

    def named(self, name):
        eventually(lambda: any(it.span.name == name for it in self.spans), f"there is a span {name}")
        return next(it for it in self.spans if it.span.name == name)

    def ancestry(self, name):
        """The span's ancestors from the outermost down, and the id of that one's parent."""
        by_id = {it.span.span_id: it for it in self.spans}
        chain = [self.named(name)]
        while chain[0].span.parent_span_id in by_id:
            chain.insert(0, by_id[chain[0].span.parent_span_id])
        return [f"{it.service}: {it.span.name}" for it in chain], chain[0].span.parent_span_id.hex()


class CollectorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers["GET"] = self.headers
        self.reply(200)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (self.path, self.headers["Content-Type"]) != ("/v1/traces", "application/x-protobuf"):
            return self.reply(404)
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.headers["POST"] = self.headers
        self.server.bodies.append(body)
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            (service,) = [it.value.string_value for it in resource.resource.attributes if it.key == "service.name"]
            self.server.spans += [Received(service, span) for scope in resource.scope_spans for span in scope.spans]
        self.reply(200)

    def reply(self, status):
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def collector(hub, model, monkeypatch):
    server = Collector()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    hub.remove_scripts()
    hub.write("tools/echo.lua", ECHO)
    yield server
    hub.stop()
    server.shutdown()


@pytest.fixture
def desk(hub, collector, model, tmp_path, monkeypatch):
    """A served hub whose flow calls a second one, which calls an API."""
    model.replies = iter([Call("flow__order", json.dumps({"sku": ARGUMENT})), "It waits."])
    (tmp_path / "second").mkdir()
    warehouse = Hub(tmp_path / "second")
    warehouse.remove_scripts()
    warehouse.write("tools/stock.lua", WAREHOUSE)
    warehouse.write(".env", f"ECHO={collector.url}\nTOKEN={SECRET}\n")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "warehouse")
    warehouse.serve()
    hub.write(".env", f"WAREHOUSE={warehouse.url}\nWAREHOUSE_TOKEN={warehouse.create_token('desk')}\n")
    hub.write("tools/desk.lua", DESK)
    hub.run("grant", "ben", "finance")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "desk")
    monkeypatch.setenv("HUBRUN_LOG_FORMAT", "json")
    hub.serve()
    yield hub
    hub.stop()
    warehouse.stop()


def send(hub, token, path, body=None, **headers):
    headers |= {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    request = urllib.request.Request(hub.url + path, None if body is None else json.dumps(body).encode(), headers)
    try:
        return urllib.request.urlopen(request, timeout=60).read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.read().decode()


def order_and_approve(desk):
    """The agent starts the run, which waits. Another process then takes it to its failing step."""
    messages = [{"role": "user", "content": f"Order {ARGUMENT}."}]
    body = {"model": "clerk", "messages": messages}
    send(desk, desk.create_token("ana"), "/v1/chat/completions", body, traceparent=TRACEPARENT, tracestate="shop=1")
    (approval,) = desk.json("approvals")
    desk.run("approve", approval["id"], "--as", "ben")
    eventually(lambda: desk.json("runs")[0]["status"] == "failed", "the run has failed")


def test_one_trace_crosses_an_agent_a_flow_two_hubs_and_an_approval(desk, collector):
    order_and_approve(desk)
    for name in ["invoke_agent clerk", "step (computed)", "step ship", "GET"]:
        collector.named(name)
    eventually(lambda: sum(it.span.name == "tools/call stock" for it in collector.spans) == 2, "both hubs have sent")

    start = ["desk: invoke_agent clerk", "desk: invoke_workflow order"]
    connector = ["desk: execute_tool mcp__warehouse__stock", "desk: tools/call stock", "warehouse: tools/call stock"]
    assert collector.ancestry("GET") == ([*start, "desk: step count", *connector, "warehouse: GET"], CALLER_SPAN_ID)
    assert collector.ancestry("step ship") == ([*start, "desk: step ship"], CALLER_SPAN_ID)
    assert collector.ancestry("chat m") == ([start[0], "desk: chat m"], CALLER_SPAN_ID)
    assert {it.span.trace_id.hex() for it in collector.spans} == {TRACE_ID}
    kinds = {it.service: it.span.kind for it in collector.spans if it.span.name == "tools/call stock"}
    assert kinds == {"desk": Span.SPAN_KIND_CLIENT, "warehouse": Span.SPAN_KIND_SERVER}
    assert collector.headers["GET"]["traceparent"] == f"00-{TRACE_ID}-{collector.named('GET').span.span_id.hex()}-01"

    chat, ship = collector.named("chat m"), collector.named("step ship")
    assert chat.attribute("gen_ai.provider.name") == "openai" and chat.attribute("gen_ai.usage.input_tokens") > 0
    assert chat.span.trace_state == "shop=1"
    assert (ship.span.status.code, ship.attribute("error.type")) == (Status.STATUS_CODE_ERROR, "error")
    assert collector.named("invoke_workflow order").span.status.code == Status.STATUS_CODE_UNSET, "it only waited"
    for text in [ARGUMENT, SECRET]:
        assert text.encode() not in b"".join(collector.bodies)

    (line,) = [line for line in map(json.loads, desk.log.read_text().splitlines()) if "counting" in line["message"]]
    assert (line["trace_id"], line["run_id"]) == (TRACE_ID, desk.json("runs")[0]["id"])
    assert line["call_id"] == collector.named("invoke_workflow order").attribute("hubrun.call.id")


def test_prometheus_accepts_the_metrics_and_they_have_what_the_alerts_use(desk):
    order_and_approve(desk)
    desk.write("tools/quick.lua", 'flow "quick" { description = "d", run = function() end }')
    desk.run("grant", "prometheus", "admin")
    token = desk.create_token("prometheus")
    eventually(lambda: '"done"' in send(desk, token, "/api/flows/quick", {}), "the new flow runs")
    send(desk, token, "/api/flows/order", {"sku": "x"})

    text = send(desk, token, "/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    names = set(re.findall(r"hubrun_\w+", (PROJECT / "deploy/alerts.yaml").read_text()))
    assert names and names <= set(re.findall(r"^hubrun_\w+", text, re.MULTILINE))
    for sample in [
        'hubrun_connector_calls_total{connector="warehouse",outcome="ok"} 2',
        'hubrun_connector_up{connector="warehouse"} 1',
        'hubrun_model_requests_total{model="openai/m",outcome="ok"} 2',
    ]:
        assert sample in text.splitlines()


@pytest.mark.parametrize("place", ["_meta", "header"])
def test_an_mcp_clients_span_is_the_parent(hub, collector, place):
    hub.serve()
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2026-07-28"}
    headers |= {"Mcp-Method": "tools/call", "traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    (meta if place == "_meta" else headers)["traceparent"] = TRACEPARENT
    for name in ["echo", ARGUMENT]:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "_meta": meta}}
        send(hub, hub.create_token("ana"), "/mcp", request, **headers, **{"Mcp-Name": name})
    for name in ["tools/call echo", "tools/call (unknown)"]:
        assert collector.ancestry(name) == ([f"hubrun: {name}"], CALLER_SPAN_ID)
    assert collector.named("tools/call echo").attribute("gen_ai.operation.name") == "execute_tool"


def test_a_malformed_parent_begins_a_trace_and_an_unsampled_one_records_none(hub, collector):
    hub.serve()
    token = hub.create_token("ana")
    parents = [TRACEPARENT[:-1] + "0", "", "00-xyz", f"00-{'0' * 32}-{'0' * 16}-01", TRACEPARENT * 50]
    for parent in parents:
        assert "here" in send(hub, token, "/api/tools/echo", {}, traceparent=parent)
    hub.stop()
    assert [it.span.parent_span_id for it in collector.spans] == [b""] * (len(parents) - 1)


def test_a_command_sends_its_spans_with_the_standard_options_before_it_exits(hub, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=abc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    hub.call("echo")
    assert [it.span.name for it in collector.spans] == ["execute_tool echo"]
    assert [collector.headers["POST"][name] for name in ["x-api-key", "content-encoding"]] == ["abc", "gzip"]

    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    hub.call("echo")
    assert len(collector.spans) == 1


def test_calls_go_on_while_the_collector_hangs(hub, collector, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "4")
        hub.serve()
        token = hub.create_token("ana")
        assert all("here" in send(hub, token, "/api/tools/echo", {}) for _ in range(50))
        hub.server.terminate()
        assert hub.server.wait(timeout=60) == 0


def test_the_log_and_doctor_say_why_spans_do_not_arrive(hub, collector, monkeypatch):
    def finding():
        (traces,) = [it for it in hub.json("doctor") if it["check"] == "traces"]
        return f"{traces['status']}: {traces['message']}"

    assert finding() == "ok: the collector takes spans"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url + "/wrong")
    assert re.match("failed: .*404", finding())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    assert "spans are being dropped" in hub.run("call", "echo").stderr
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    result = hub.run("call", "echo")
    assert result.returncode == 0 and "grpc is not supported" in result.stderr

    hub.write(".env", f"OTEL_EXPORTER_OTLP_ENDPOINT={os.environ['OTEL_EXPORTER_OTLP_ENDPOINT']}")
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    assert re.match(r"warning: .*\.env", finding())
