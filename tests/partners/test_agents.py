"""The ops desk's stock question on every provider. The providers' own SDKs say what is valid on the wire."""

import os
from collections.abc import Iterable

import anthropic.types.message_create_params
import models
import openai
import openai.types.chat.completion_create_params
import pytest
from pydantic import TypeAdapter

QUESTION = "How many LMP-2041 lamps are in the north store?"
TOOLS = [
    "card",
    "flow__reorder",
    "low_stock",
    "order_quote",
    "read_knowledge",
    "run_status",
    "search_knowledge",
    "stock_level",
]
OPENAI = (
    openai.types.chat.completion_create_params.CompletionCreateParamsStreaming,
    openai.types.chat.ChatCompletionChunk,
)
ANTHROPIC = (anthropic.types.message_create_params.MessageCreateParamsStreaming, anthropic.types.RawMessageStreamEvent)
CODEX = """model_provider = "mock"
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
[mcp_servers.own]
command = "mcp-server-everything"
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    server = models.start()
    for name in set(os.environ) - {"PATH", "HUBRUN_KEY", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    (tmp_path / "home/.codex").mkdir(parents=True)
    (tmp_path / "home/.codex/config.toml").write_text(CODEX.format(url=server.url))
    variables = {"HOME": tmp_path / "home", "OPENAI_API_KEY": "made-up-key", "ANTHROPIC_API_KEY": "made-up-key"}
    variables |= {"OPENAI_BASE_URL": f"{server.url}/v1", "ANTHROPIC_BASE_URL": server.url, "OLLAMA_HOST": server.url}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    yield server
    server.shutdown()


def whole(value):
    """pydantic checks the items of an iterable only as they are read."""
    if isinstance(value, dict):
        return {name: whole(field) for name, field in value.items()}
    return [whole(item) for item in value] if isinstance(value, Iterable) and not isinstance(value, str) else value


def offered(request):
    extra = [tool for item in request.get("input", []) for tool in item.get("tools", [])]
    tools = [inner for tool in [*(request.get("tools") or []), *extra] for inner in tool.get("tools", [tool])]
    return sorted(tool.get("function", tool).get("name", tool.get("type")) for tool in tools)


@pytest.mark.parametrize(
    "name, types, prefix",
    [
        ("openai/m", OPENAI, ""),
        ("ollama/m", OPENAI, ""),
        ("anthropic/m", ANTHROPIC, ""),
        ("claude-local", None, "mcp__hub__"),
        ("codex-local", None, ""),
        ("codex-local/gpt-5.5", None, ""),
    ],
)
def test_the_stock_question(desk, model, name, types, prefix):
    answer = desk.json("ask", QUESTION, "--agent", "north-desk", "--as", "ana", "--model", name)
    assert '"north":14' in answer["text"]
    assert [(call["tool"], call["outcome"]) for call in answer["calls"]] == [("stock_level", "ok")]
    assert answer["usage"] == {"input_tokens": 20, "output_tokens": 4}
    assert {(row["caller"], row["agent"]) for row in desk.json("audit", "--tool", "stock_level")} == {
        ("ana", "north-desk")
    }
    for headers, request, events in model.exchanges:
        assert offered(request) == [prefix + tool for tool in TOOLS]
        assert ("made-up-key" in str(headers)) == (name != "ollama/m")
        if types:
            request_type, event_type = map(TypeAdapter, types)
            assert whole(request_type.validate_python(request)) == request
            assert all(event_type.validate_python(event) for event in events)
    assert [case["passed"] for case in desk.json("eval", "--model", name)] == [True]


def test_the_openai_client_chats_with_the_hub(desk, model):
    (desk.root / ".env").write_text("HUBRUN_MODEL=anthropic/m")
    url, token = desk.serve()
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=token)
    assert [one.id for one in client.models.list()] == ["default", "buyer", "north-desk", "ops"]
    asked = {"model": "north-desk", "messages": [{"role": "user", "content": QUESTION}]}
    reply = client.chat.completions.create(**asked)
    assert '"north":14' in reply.choices[0].message.content and reply.usage.total_tokens == 24
    with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    assert (streamed.choices[0].message.content, streamed.usage) == (reply.choices[0].message.content, reply.usage)
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(**asked | {"model": "nobody"}, stream=True)
