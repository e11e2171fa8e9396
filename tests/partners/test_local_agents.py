"""The real Claude Code and Codex, against a mock model."""

import json

import pytest
from models import Call, Error, Reply

TOOLS = """
tool "big" { description = "d", run = function() return ("a line of the report\\n"):rep(19000) .. "THE END" end }
tool "slow" { description = "d", timeout = "5m", run = function(_, ctx) ctx.sleep(65) return "slept" end }
tool "refund" { description = "d", approval = true, run = function() return "refunded" end }
tool "list" { description = "d", params = { ["$top"] = t.integer() }, run = function(args) return args["$top"] end }
agent "clerk" { tools = { "big", "slow", "refund", "list" } }
"""
PREFIXES = {"claude-local": "mcp__hub__", "codex-local": ""}

both_programs = pytest.mark.parametrize("program", PREFIXES)


@pytest.fixture
def ask(hub, model):
    hub.remove_scripts()
    hub.write("tools/all.lua", TOOLS)

    def ask(program, settings="", limits="", prompt="hi"):
        hub.write("hub.lua", f'hub "desk" {{ model = {{ name = "{program}", {settings} }}, limits = {{ {limits} }} }}')
        return hub.json("ask", prompt, "--agent", "clerk", "--conversation", "c")

    return ask


def call_once(program, tool, args="{}"):
    return lambda request: request.results[-1][-20:] if request.results else Call(PREFIXES[program] + tool, args)


@both_programs
def test_a_large_result_arrives_whole(ask, model, program):
    model.replies = call_once(program, "big")
    ask(program, limits='model_result = "400KB"')
    result = model.exchanges[-1][1].results[-1]
    assert (result.count("a line of the report"), "THE END" in result) == (19000, True)


def test_claude_code_waits_over_a_minute_for_a_call(ask, model):
    model.replies = call_once("claude-local", "slow")
    assert ask("claude-local")["text"] == "slept"


@both_programs
def test_a_renamed_parameter_arrives_past_a_proxy(ask, model, monkeypatch, program):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")
    model.replies = call_once(program, "list", {"_top": 3})
    assert ask(program, 'reasoning = "low"')["text"] == "3"
    assert '"effort": "low"' in json.dumps(model.exchanges[-1][1])


@both_programs
def test_a_conversation_has_its_calls_and_goes_on_after_an_approval(ask, hub, model, program):
    model.replies = call_once(program, "refund")
    approval = ask(program)["calls"][0]["approval"]
    model.replies = lambda _: "It is done."
    hub.json("approve", approval)
    assert r"You called refund with {}, and got: \"refunded\"" in json.dumps(model.exchanges[-1][1])
    assert hub.json("conversations", "show", "c")["messages"][-1]["text"] == "It is done."


@both_programs
def test_the_budget_ends_the_programs_loop(ask, hub, model, program):
    model.replies = lambda _: Call(PREFIXES[program] + "list", {"_top": 1})
    assert ask(program, limits="tokens_per_day = 30")["outcome"] == "denied"
    assert len(model.exchanges) <= 4
    assert hub.json("usage") == [{"name": "local", "input_tokens": 30, "output_tokens": 6}]


def test_a_refusal_is_no_answer_from_claude_code(ask, model):
    model.replies = lambda _: Reply("First", stop="refusal")
    assert "the model refused to answer" in ask("claude-local")["error"]


@both_programs
def test_a_full_context_window_shortens_the_conversation(ask, model, program):
    model.replies = call_once(program, "big")
    ask(program)
    model.context_window = model.exchanges[0][1].tokens + 5000
    model.replies = lambda _: "fine"
    answer = ask(program)
    assert (answer["text"], len(answer["warnings"])) == ("fine", 1)
    model.refusals.clear()


def test_codex_gets_the_key_that_its_provider_names(ask, model, monkeypatch, tmp_path):
    config = tmp_path / "home/.codex/config.toml"
    config.write_text(config.read_text().replace("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"))
    model.replies = lambda _: "fine"
    assert ask("codex-local")["text"] == "fine"


def test_a_model_that_claude_code_cannot_use_falls_back(ask, model):
    model.replies = lambda request: Error(404, "no such model") if "messages" in request.path else "fine"
    assert ask("claude-local", 'fallback = "ollama/m"')["text"] == "fine"
