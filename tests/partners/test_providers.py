"""The agent loop against a strict mock of each provider's API. A test fails if the mock refuses a request."""

import base64
import json
import struct

import pytest
from models import PROMPT_FILTERED, Call, Error, Reply

# Each provider's fields in a model's table. `{url}` is the mock's.
MODELS = {
    "openai chat": 'name = "openai/gpt-5.2"',
    "openai responses": 'name = "openai/gpt-6-sol", api = "responses"',
    "anthropic": 'name = "anthropic/claude-opus-5-6"',
    "azure chat": 'name = "azure/desk"',
    "azure responses": 'name = "azure/desk", api = "responses"',
    "gemini": 'name = "gemini/gemini-3-pro"',
    "openrouter": 'name = "openrouter/anthropic/claude-opus-5.6"',
    "deepseek": 'name = "openai/deepseek-v4", base_url = "{url}/deepseek"',
    "ollama": 'name = "ollama/qwen3"',
}
TOOLS = """
tool "echo" { description = "d", params = { text = t.string() }, run = function(args) return args.text end }
tool "report" { description = "d", run = function() return ("a line of the report\\n"):rep(600) end }
tool "image" {
  description = "d",
  params = { data = t.string(), type = t.string() },
  run = function(args) return content.image(args.data, args.type) end,
}
tool "refund" { description = "d", approval = true, run = function() return "refunded" end }
agent "clerk" { tools = { "echo", "report", "image", "refund", "odd" } }
"""
ECHO = Call("echo", {"text": "14"})

every_provider = pytest.mark.parametrize("provider", MODELS)


@pytest.fixture
def ask(hub, model):
    """Returns a function that asks in a stored conversation. The model then gives `replies`, one for each request."""
    hub.remove_scripts()
    hub.write("tools/all.lua", TOOLS)

    def ask(provider, *replies, prompt="hi", settings=""):
        hub.write("hub.lua", f'hub "desk" {{ model = {{ {MODELS[provider].format(url=model.url)}, {settings} }} }}')
        model.replies = iter(replies)
        return hub.json("ask", prompt, "--agent", "clerk", "--conversation", "c")

    return ask


def last_request(model):
    return model.exchanges[-1][1]


def take_refusals(model):
    messages = [refusal.message for refusal in model.refusals]
    model.refusals.clear()
    return messages


def png(width, height):
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII5B", 13, b"IHDR", width, height, 8, 2, 0, 0, 0)
    return base64.b64encode(header + bytes(16)).decode()


@every_provider
def test_parallel_and_chained_calls_over_two_turns(ask, model, provider):
    settings = 'max_tokens = 4000, reasoning = "low"'
    first = ask(provider, Reply("Looking.", [ECHO, Call("echo", {"text": " \n"})]), ECHO, "14", settings=settings)
    assert (first["text"], [call["outcome"] for call in first["calls"]]) == ("14", ["ok"] * 3)
    assert ask(provider, ECHO, "Still 14", settings=settings)["text"] == "Still 14"
    assert "4000" in last_request(model).body.decode()
    assert '"low"' in last_request(model).body.decode()


@pytest.mark.parametrize(
    ("provider", "state"),
    [
        ("anthropic", '"signature"'),
        ("openai responses", '"encrypted_content"'),
        ("gemini", '"thought_signature"'),
        ("openrouter", '"reasoning_details"'),
        ("deepseek", '"reasoning_content"'),
    ],
)
def test_reasoning_goes_back_also_from_the_store(ask, model, provider, state):
    ask(provider, ECHO, "14", settings='reasoning = "high"')
    ask(provider, "again", settings='reasoning = "high"')
    for _, request, _ in model.exchanges[1:]:
        assert state in request.body.decode()


def test_a_conversation_can_move_between_all_providers(ask):
    for provider in MODELS:
        assert ask(provider, Reply(calls=[ECHO, Call("echo", '{"text": '), Call("functions.echo")]), "")["text"] == ""


@every_provider
def test_a_conversation_goes_on_after_an_approval(ask, hub, model, provider):
    approval = ask(provider, Call("refund"), "It waits.")["calls"][0]["approval"]
    model.replies = lambda request: f"Done: {request.results}"
    hub.json("approve", approval)
    assert hub.json("conversations", "show", "c")["messages"][-1]["text"] == "Done: ['refunded']"


@every_provider
def test_a_cut_call_is_not_run(ask, hub, provider):
    assert "token limit" in ask(provider, Reply(calls=[ECHO], stop="cut"))["error"]
    assert hub.json("audit", "--tool", "echo") == []
    assert ask(provider, Reply("The total is 1", stop="cut"))["text"].endswith("[cut: the model reached its limit]")
    assert ask(provider, "fine")["text"] == "fine"


@pytest.mark.parametrize(
    ("provider", "reply", "message"),
    [
        ("anthropic", Reply("First", stop="refusal"), "the model refused to answer"),
        ("anthropic", Reply("First", stop="schema_enforcement_failed"), "schema_enforcement_failed"),
        ("anthropic", Reply("First", error=Error(529, "Overloaded")), "Overloaded"),
        ("openai chat", Reply("No.", stop="refusal"), "the model refused to answer: No."),
        ("openai chat", Reply("First", stop="filter"), "content filter"),
        ("openai chat", Reply("First", stop="drop"), "ended before it was complete"),
        ("openai responses", Reply("No.", stop="refusal"), "the model refused to answer: No."),
        ("openai responses", Reply("First", stop="filter"), "content filter"),
        ("openai responses", Reply("First", error=Error(500, "It broke.", "server_error")), "It broke."),
        ("azure chat", PROMPT_FILTERED, "content filter"),
        ("gemini", Reply("First", stop="filter"), "content filter"),
        ("gemini", Error(400, "Something is wrong."), "400: Something is wrong."),
        ("openrouter", Reply("First", error=Error(502, "Upstream left.")), "Upstream left."),
        ("deepseek", Reply("First", stop="insufficient_system_resource"), "insufficient_system_resource"),
    ],
)
def test_an_early_stop_is_no_answer_and_the_conversation_survives(ask, provider, reply, message):
    assert message in ask(provider, reply)["error"]
    assert ask(provider, "fine")["text"] == "fine"


def test_a_reply_that_is_interrupted_still_costs_tokens(ask, hub):
    ask("anthropic", Reply("word " * 400, stop="drop"))
    assert hub.json("usage")[0]["output_tokens"] >= 500


def test_a_refused_prompt_is_not_sent_again(ask, model):
    ask("anthropic", Reply(stop="refusal"), prompt="something forbidden")
    ask("anthropic", "fine")
    assert last_request(model)["messages"] == [{"role": "user", "content": "hi"}]


@every_provider
def test_images_that_a_provider_would_refuse_are_withheld(ask, model, provider):
    svg = base64.b64encode(b"<svg xmlns='http://www.w3.org/2000/svg'/>").decode()
    images = [(svg, "image/svg+xml"), (png(10, 9000), "image/png"), *[(png(2500, 10), "image/jpeg")] * 21]
    calls = [Call("image", {"data": data, "type": mime_type}) for data, mime_type in images]
    assert ask(provider, Reply(calls=calls), "seen")["text"] == "seen"
    assert last_request(model).body.decode().count("An image is not shown") >= 3


@every_provider
def test_an_odd_schema_is_adapted(ask, hub, provider):
    properties = {"$filter": {"type": "string"}, "ids": {"type": ["array", "null"]}}
    schema = {"type": "object", "properties": properties, "anyOf": [{"required": ["$filter"]}, {"required": ["ids"]}]}
    hub.write("tools/odd/tool.json", json.dumps({"description": "d", "command": "cat", "inputSchema": schema}))
    call = ask(provider, Call("odd", {"_filter": "a"}), "fine")["calls"][0]
    assert (call["args"], call["outcome"]) == ({"$filter": "a"}, "ok")
    assert "$filter" in hub.run("check").stderr


def test_a_tool_that_the_provider_names_is_simplified_and_then_withheld(ask, model):
    refusal = Error(400, "tools.0.custom.input_schema: JSON schema is invalid.")
    assert len(ask("anthropic", refusal, refusal, "fine")["warnings"]) == 2
    assert last_request(model).tools == ["image", "refund", "report"]


@pytest.mark.parametrize(("provider", "refusals"), [("azure chat", 0), ("openai chat", 1)])
def test_only_128_tools_go_to_openai(ask, hub, model, provider, refusals):
    many = 'for n = 1, 130 do tool("t" .. n) { description = "d", run = function() end } end'
    hub.write("tools/all.lua", many + '\nagent "clerk" { tools = { "t*" } }')
    assert "find_tools" in ask(provider, "fine")["warnings"][0]
    assert (len(last_request(model).tools), len(take_refusals(model))) == (128, refusals)


def test_a_model_that_asks_for_the_responses_api_gets_it(ask, hub, model):
    model.replies = iter([ECHO, "14"])
    assert hub.json("ask", "hi", "--agent", "clerk", "--model", "openai/gpt-6-sol")["text"] == "14"
    assert (last_request(model).path, len(take_refusals(model))) == ("/v1/responses", 1)


def test_anthropic_reads_earlier_turns_from_its_cache(ask, model):
    ask("anthropic", ECHO, "14")
    assert model.exchanges[-1][2][0]["message"]["usage"]["cache_read_input_tokens"] > 0


def test_a_conversation_survives_an_edit_that_makes_its_reasoning_stale(ask, hub, model):
    ask("anthropic", ECHO, "14", settings='reasoning = "high"')
    hub.write("tools/all.lua", TOOLS.replace('"clerk" {', '"clerk" { instructions = "Be brief.",'))
    assert ask("anthropic", ECHO, "Still 14", settings='reasoning = "high"')["text"] == "Still 14"
    assert len(take_refusals(model)) == 1


@pytest.mark.parametrize("provider", [provider for provider in MODELS if provider != "ollama"])
def test_a_long_conversation_loses_its_oldest_results_first_and_says_so(ask, hub, model, provider):
    model.context_window = 9000
    answers = [ask(provider, Call("report"), f"answer {turn}", prompt=f"prompt {turn}") for turn in range(3)]
    assert ["warnings" in answer for answer in answers] == [False, False, True]
    sent = last_request(model).body.decode()
    assert "prompt 0" in sent
    assert sent.index("is left out") < sent.index("a line of the report")
    assert hub.run("conversations", "show", "c", "--json").stdout.count("a line of the report") == 1800

    assert "context window is full" in ask(provider, prompt="x" * 60000)["error"]
    assert ask(provider, "fine")["text"] == "fine"
    assert "prompt 0" in last_request(model).body.decode()
    assert take_refusals(model)
