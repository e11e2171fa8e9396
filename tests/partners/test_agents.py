"""An agent answers a question on every provider. The providers' own SDKs validate the requests and events."""

from collections.abc import Iterable

import anthropic.types.message_create_params
import models
import openai
import openai.types.chat.completion_create_params
import pytest
from pydantic import TypeAdapter

QUESTION = "How many LMP-2041 lamps are in the north store?"
CHAT_REQUEST = {"model": "north-desk", "messages": [{"role": "user", "content": QUESTION}]}
AGENT_TOOLS = [
    "card",
    "flow__reorder",
    "low_stock",
    "order_quote",
    "read_knowledge",
    "run_status",
    "search_knowledge",
    "stock_level",
]
# The SDKs' types for a request and for a streamed event.
OPENAI_TYPES = (
    openai.types.chat.completion_create_params.CompletionCreateParamsStreaming,
    openai.types.chat.ChatCompletionChunk,
)
ANTHROPIC_TYPES = (
    anthropic.types.message_create_params.MessageCreateParamsStreaming,
    anthropic.types.RawMessageStreamEvent,
)


def consume_iterables(value):
    """Turns every iterable into a list, because pydantic validates the items only as they are read."""
    if isinstance(value, dict):
        return {name: consume_iterables(field) for name, field in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [consume_iterables(item) for item in value]
    return value


def assert_valid_for_sdk(sdk_types, request, events):
    request_type, event_type = sdk_types
    request_adapter = TypeAdapter(request_type)
    assert consume_iterables(request_adapter.validate_python(request)) == request
    event_adapter = TypeAdapter(event_type)
    for event in events:
        # The SDK skips Anthropic's pings, and has no type for them.
        assert event.get("type") == "ping" or event_adapter.validate_python(event)


def offered_tool_names(request):
    entries = list(request.get("tools") or [])
    # Codex can also list tools in the input, and can group them.
    for item in request.get("input", []):
        entries += item.get("tools", [])
    names = []
    for entry in entries:
        for tool in entry.get("tools", [entry]):
            function = tool.get("function", tool)
            names.append(function.get("name", tool.get("type")))
    return sorted(names)


PROVIDERS = [
    ("openai/m", OPENAI_TYPES, ""),
    ("ollama/m", OPENAI_TYPES, ""),
    ("anthropic/m", ANTHROPIC_TYPES, ""),
    ("claude-local", None, "mcp__hub__"),
    ("codex-local", None, ""),
    ("codex-local/gpt-5.5", None, ""),
]


@pytest.mark.parametrize(("model_name", "sdk_types", "tool_prefix"), PROVIDERS)
def test_an_agent_answers_with_a_tool_call(hub, model, model_name, sdk_types, tool_prefix):
    answer = hub.json("ask", QUESTION, "--agent", "north-desk", "--as", "ana", "--model", model_name)
    assert '"north":14' in answer["text"]
    assert [(call["tool"], call["outcome"]) for call in answer["calls"]] == [("stock_level", "ok")]
    assert answer["usage"] == {"input_tokens": 20, "output_tokens": 4}

    audit_rows = hub.json("audit", "--tool", "stock_level")
    assert {(row["caller"], row["agent"]) for row in audit_rows} == {("ana", "north-desk")}

    needs_api_key = model_name != "ollama/m"
    for headers, request, events in model.exchanges:
        assert offered_tool_names(request) == [tool_prefix + tool for tool in AGENT_TOOLS]
        assert ("made-up-key" in str(headers)) == needs_api_key
        if sdk_types:
            assert_valid_for_sdk(sdk_types, request, events)


@pytest.mark.parametrize("model_name", [provider[0] for provider in PROVIDERS])
def test_the_hubs_eval_passes(hub, model, model_name):
    assert [case["passed"] for case in hub.json("eval", "--model", model_name)] == [True]


@pytest.fixture
def openai_client(hub, model):
    hub.write(".env", "HUBRUN_MODEL=anthropic/m")
    hub.serve()
    return openai.OpenAI(base_url=f"{hub.url}/v1", api_key=hub.create_token("ana"))


def test_the_openai_client_lists_the_agents_as_models(openai_client):
    assert [model.id for model in openai_client.models.list()] == ["default", "buyer", "north-desk", "ops", "no-tools"]


def test_the_openai_client_gets_the_same_reply_with_and_without_streaming(openai_client):
    reply = openai_client.chat.completions.create(**CHAT_REQUEST)
    assert '"north":14' in reply.choices[0].message.content
    assert reply.usage.total_tokens == 24

    with openai_client.chat.completions.stream(**CHAT_REQUEST, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.content == reply.choices[0].message.content
    assert streamed.usage == reply.usage


def test_the_openai_client_raises_not_found_for_an_unknown_agent(openai_client):
    with pytest.raises(openai.NotFoundError, match="nobody"):
        openai_client.chat.completions.create(model="nobody", messages=CHAT_REQUEST["messages"], stream=True)


@pytest.mark.parametrize(("stop", "finish_reason"), [("cut", "length"), ("refusal", "content_filter")])
def test_the_openai_client_sees_why_an_answer_ends(openai_client, model, stop, finish_reason):
    model.replies = lambda _: models.Reply("The total is 1", stop=stop)
    assert openai_client.chat.completions.create(**CHAT_REQUEST).choices[0].finish_reason == finish_reason
    chunks = list(openai_client.chat.completions.create(**CHAT_REQUEST, stream=True))
    assert chunks[-1].choices[0].finish_reason == finish_reason
    for chunk in chunks:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())


def test_the_openai_client_reads_models_and_errors(hub, openai_client):
    assert openai_client.models.retrieve("buyer").id == "buyer"
    with pytest.raises(openai.AuthenticationError) as refusal:
        openai_client.with_options(api_key="wrong").models.list()
    assert refusal.value.code == "invalid_api_key"
    with pytest.raises(openai.NotFoundError, match="chat/completions"):
        openai_client.responses.create(model="buyer", input="hi")
