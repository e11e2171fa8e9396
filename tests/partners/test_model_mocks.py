"""The official SDKs drive the mock providers: a correct tool turn is accepted, and each rule refuses its mistake."""

import base64
import copy
import functools
import itertools
import json
import struct

import anthropic
import httpx2
import models
import openai
import pytest
from models import Call, Error, Reply
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

BASES = {
    "chat": "/v1",
    "responses": "/v1",
    "anthropic": "",
    "azure": "/azure/openai/v1",
    "azure responses": "/azure/openai/v1",
    "gemini": "/gemini/v1beta/openai",
    "openrouter": "/openrouter/api/v1",
    "deepseek": "/deepseek",
    "ollama": "/ollama/v1",
}
SCHEMA = {"type": "object", "properties": {"sku": {"type": "string"}}}
USER = {"role": "user", "content": "How many lamps?"}
HTTP = httpx2.Client()
STATUS_ERRORS = (openai.APIStatusError, anthropic.APIStatusError)
adapter = functools.cache(TypeAdapter)


class Chat:
    """A conversation. `body` is the next request, which goes as extra fields so that the SDK sends any mistake."""

    history = "messages"
    types = (ChatCompletion, ChatCompletionChunk)
    sdk = openai.OpenAI

    def __init__(self, server, service):
        self.server = server
        self.client = self.sdk(
            base_url=server.url + BASES[service], api_key=models.KEY, max_retries=0, http_client=HTTP
        )
        self.body = copy.deepcopy({"model": "m", self.history: [USER], "tools": [self.tool]})
        self.headers = {}

    tool = property(lambda _: {"type": "function", "function": {"name": "stock_level", "parameters": SCHEMA}})

    def send(self, stream):
        create = functools.partial(self.client.chat.completions.create, model="m", messages=[], extra_body=self.body)
        if not stream:
            return create().choices[0].message.to_dict()
        state = ChatCompletionStreamState()
        indexes = itertools.count()
        for chunk in create(stream=True):
            for choice in chunk.choices:
                # The SDK needs an index on each call, and would join the repeated roles and kinds of reasoning.
                for call in choice.delta.tool_calls or []:
                    call.index = next(indexes) if call.index is None else call.index
                choice.delta.model_extra.pop("reasoning_details", None)
                state.handle_chunk(chunk)
        return state.current_completion_snapshot.choices[0].message.to_dict() | {"role": "assistant"}

    def step(self, stream=False):
        """Asks the model, adds its reply and the results of its calls to the history, and returns its text."""
        message = self.send(stream)
        calls = message.get("tool_calls") or []
        self.body["messages"] += [message, *({"role": "tool", "tool_call_id": c["id"], "content": "14"} for c in calls)]
        return message["content"]


class Responses(Chat):
    history = "input"
    types = (Response, ResponseStreamEvent)
    tool = property(lambda _: {"type": "function", "name": "stock_level", "parameters": SCHEMA, "strict": False})

    def send(self, stream):
        if not stream:
            return self.client.responses.create(store=False, extra_body=self.body)
        with self.client.responses.stream(model="m", input="", store=False, extra_body=self.body) as events:
            return events.get_final_response()

    def step(self, stream=False):
        response = self.send(stream)
        calls = [item.call_id for item in response.output if item.type == "function_call"]
        self.body["input"] += [item.to_dict() for item in response.output]
        self.body["input"] += [{"type": "function_call_output", "call_id": call, "output": "14"} for call in calls]
        return response.output_text


class Messages(Chat):
    types = (anthropic.types.Message, anthropic.types.RawMessageStreamEvent)
    sdk = anthropic.Anthropic
    tool = property(lambda _: {"name": "stock_level", "input_schema": SCHEMA})

    def send(self, stream):
        request = {"model": "m", "max_tokens": 2000, "messages": [], "extra_body": self.body}
        if not stream:
            return self.client.messages.create(**request, extra_headers=self.headers)
        with self.client.messages.stream(**request) as events:
            return events.get_final_message()

    def step(self, stream=False):
        blocks = [block.to_dict(exclude_none=True) for block in self.send(stream).content]
        results = [{"type": "tool_result", "tool_use_id": b["id"], "content": "14"} for b in blocks if "input" in b]
        self.body["messages"] += [{"role": "assistant", "content": blocks}]
        self.body["messages"] += [{"role": "user", "content": results}] if results else []
        return blocks[-1].get("text")


@pytest.fixture
def talk():
    servers = []

    def start(service, **options):
        servers.append(models.start(**options))
        kind = Messages if service == "anthropic" else Responses if "responses" in service else Chat
        return kind(servers[-1], service)

    yield start
    for server in servers:
        server.shutdown()


def assert_events_fit_the_sdk(conversation, service):
    for _, request, events in conversation.server.exchanges:
        for event in copy.deepcopy(events):
            # Here the services themselves depart from the SDKs' types.
            if event.get("type") == "ping" or service == "azure" and event["object"] == "":
                continue
            for choice in event["choices"] if service == "gemini" else []:
                choice["finish_reason"] = choice["finish_reason"] and choice["finish_reason"].split(":")[0]
                for call in choice.get("delta", {}).get("tool_calls", []):
                    call["index"] = 0
            adapter(conversation.types[bool(request.get("stream"))]).validate_python(event)


@pytest.mark.parametrize("service", BASES)
def test_a_tool_turn_is_accepted(talk, service):
    conversation = talk(service)
    conversation.step()
    assert conversation.step(stream=True) == "Stock: 14"
    assert conversation.server.refusals == []
    assert_events_fit_the_sdk(conversation, service)
    assert list(conversation.client.models.list())


@pytest.mark.parametrize("service", BASES)
def test_parallel_calls_are_streamed(talk, service):
    calls = [Call("stock_level", {"sku": "A"}), Call("stock_level", {"sku": "B"})]
    conversation = talk(service, replies=[Reply("Looking.", calls)])
    conversation.step(stream=True)
    history = json.dumps(conversation.body[conversation.history]).replace("\\", "")
    assert '{"sku": "A"}' in history and '{"sku": "B"}' in history
    assert_events_fit_the_sdk(conversation, service)


def stream_raw(conversation):
    path = {Chat: "chat/completions", Responses: "responses", Messages: "v1/messages"}[type(conversation)]
    body = conversation.body | {"stream": True} | ({"max_tokens": 99} if path == "v1/messages" else {})
    headers = {"authorization": f"Bearer {models.KEY}", "anthropic-version": "2023-06-01"}
    return HTTP.post(f"{str(conversation.client.base_url).rstrip('/')}/{path}", json=body, headers=headers)


@pytest.mark.parametrize(
    ("service", "stop", "sign"),
    [
        ("chat", "cut", '"finish_reason": "length"'),
        ("chat", "refusal", '"refusal": "Pa"'),
        ("azure", "filter", '"finish_reason": "content_filter"'),
        ("gemini", "filter", "content_filter: PROHIBITED_CONTENT"),
        ("openrouter", None, ": OPENROUTER PROCESSING\n"),
        ("responses", "cut", '"reason": "max_output_tokens"'),
        ("responses", "filter", '"reason": "content_filter"'),
        ("responses", "refusal", "event: response.refusal.delta"),
        ("anthropic", "cut", '"stop_reason": "max_tokens"'),
        ("anthropic", "refusal", '"stop_reason": "refusal"'),
        ("anthropic", "context", '"stop_reason": "model_context_window_exceeded"'),
    ],
)
def test_a_stop_reason_is_sent_in_the_services_words(talk, service, stop, sign):
    conversation = talk(service, replies=[Reply("Part", stop=stop)])
    assert sign in stream_raw(conversation).text
    assert_events_fit_the_sdk(conversation, service)


@pytest.mark.parametrize("service", ["chat", "responses", "anthropic", "gemini", "openrouter"])
def test_a_reply_can_fail_before_or_inside_the_stream(talk, service):
    busy = Error(429, "Slow down", headers={"retry-after": "3"})
    conversation = talk(service, replies=[busy, Reply("Part", error=busy), Reply("Part", stop="drop")])
    with pytest.raises(STATUS_ERRORS) as raised:
        conversation.step(stream=True)
    assert (raised.value.status_code, raised.value.response.headers["retry-after"]) == (429, "3")
    assert "Slow down" in raised.value.response.text
    assert isinstance(raised.value.response.json(), list) == (service == "gemini")

    failed = stream_raw(conversation)
    assert failed.status_code == 200 and "Slow down" in failed.text.splitlines()[-2]
    dropped = stream_raw(conversation).text
    assert not any(end in dropped for end in ["[DONE]", "response.completed", "message_stop"])
    assert conversation.server.refusals == []


def test_azure_takes_its_own_key_header_and_can_filter_a_prompt(talk):
    server = talk("azure", replies=[models.PROMPT_FILTERED]).server
    url = f"{server.env['AZURE_OPENAI_ENDPOINT']}/openai/v1/chat/completions"
    response = HTTP.post(url, json={"model": "m", "messages": [USER]}, headers={"api-key": models.KEY})
    assert (response.status_code, response.json()["error"]["code"]) == (400, "content_filter")


@pytest.mark.parametrize("service", [name for name in BASES if name != "ollama"])
def test_a_wrong_key_is_refused(talk, service):
    conversation = talk(service)
    conversation.client.api_key = "wrong"
    with pytest.raises(STATUS_ERRORS) as raised:
        conversation.step()
    assert raised.value.status_code == (400 if service == "gemini" else 401)


@pytest.mark.parametrize(
    ("service", "status", "words"),
    [
        ("chat", 400, "context_length_exceeded"),
        ("responses", 200, "exceeds the context window"),
        ("anthropic", 400, "prompt is too long"),
        ("gemini", 400, "exceeds the maximum number of tokens"),
        ("openrouter", 400, "This endpoint's maximum context length is 200 tokens"),
        ("deepseek", 400, "This model's maximum context length is 200 tokens"),
    ],
)
def test_a_request_over_the_context_window_is_refused(talk, service, status, words):
    conversation = talk(service, context_window=200)
    conversation.step()
    conversation.body[conversation.history].append({"role": "user", "content": "word " * 200})
    response = stream_raw(conversation)
    assert response.status_code == status and words in response.text
    assert len(conversation.server.refusals) == 1


def png(side=1):
    return base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1, side)).decode()


def image(data, media_type="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def text(words, **cache):
    return {"type": "text", "text": words} | ({"cache_control": {"type": "ephemeral", **cache}} if cache else {})


def edit(body, changes):
    """Sets each dotted path. `...` deletes the value, and `+` before an index inserts it."""
    for path, value in changes.items():
        *parents, last = path.split(".")
        holder = functools.reduce(lambda one, step: one[int(step) if step.isdigit() else step], parents, body)
        key = int(last) if isinstance(holder, list) else last
        if value is ...:
            del holder[key]
        elif last.startswith("+"):
            holder.insert(key, value)
        else:
            holder[key] = value


SVG_URL = "data:image/svg+xml;base64,PHN2Zy8+"
BARE_ARRAY = {"type": "array"}
RESULT = "messages.2.content.0"
DUMMY = "skip_thought_signature_validator"
SIGNATURE = "messages.1.tool_calls.0.extra_content.google.thought_signature"
# Changes to the request that follows a tool call, and words of the refusal. None means that it is accepted.
RULES = {
    "chat": [
        ({"colour": "red"}, "Unknown parameter: 'colour'"),
        ({"messages.1.reasoning_content": "Hm."}, "Unknown parameter: 'messages[1].reasoning_content'"),
        ({"messages.2.tool_call_id": ...}, "Missing required parameter: 'messages[2].tool_call_id'"),
        ({"messages.2.content": [{"type": "image_url", "image_url": {"url": SVG_URL}}]}, "messages[2].content[0].type"),
        ({"messages.0.content": [{"type": "image_url", "image_url": {"url": SVG_URL}}]}, "unsupported image"),
        ({"tools": [{"type": "function", "function": {"name": f"t{n}"}} for n in range(129)]}, "maximum length 128"),
        ({"tools.0.function.name": "stock.level"}, "does not match pattern"),
        ({"tools.0.function.name": "s" * 65}, "maximum length 64"),
        ({"tools.0.function.parameters.type": "string"}, "must be a JSON Schema of"),
        ({"tools.0.function.parameters.anyOf": [SCHEMA]}, "at the top level"),
        ({"tools.0.function.parameters.properties.sku": BARE_ARRAY}, "array schema missing items"),
        ({"messages.2": ...}, "did not have response messages"),
        ({"messages.+2": USER}, "did not have response messages"),
        ({"messages.1": ...}, "must be a response to"),
        ({"messages.1.tool_calls.0.id": "c" * 41}, "maximum length 40"),
        ({"messages.1.tool_calls": []}, "empty array"),
        ({"messages.1.tool_calls": ...}, "got null"),
        ({"stream_options": {"include_usage": True}}, "only allowed when"),
        ({"model": "gpt-5.2", "max_tokens": 99}, "Use 'max_completion_tokens'"),
        ({"model": "gpt-4.1", "max_tokens": 99}, None),
        ({"model": "gpt-5.6-sol"}, "use /v1/responses"),
        ({"model": "gpt-6-sol", "reasoning_effort": "none"}, None),
        ({"model": "gpt-5.5"}, None),
        ({"model": "gpt-5.5", "reasoning_effort": "low"}, "use /v1/responses"),
    ],
    "responses": [
        ({"max_tokens": 99}, "Unknown parameter: 'max_tokens'"),
        ({"max_output_tokens": 15}, ">= 16"),
        ({"model": "gpt-4.1", "reasoning": {"effort": "low"}}, "Unsupported parameter"),
        ({"model": "gpt-4.1", "include": ["reasoning.encrypted_content"]}, "Encrypted content is not supported"),
        ({"tools.0.strict": True}, "'additionalProperties' is required"),
        ({"tools.0.strict": True, "tools.0.parameters.additionalProperties": False}, "including every key"),
        ({"tools.0.strict": ...}, None),
        ({"input.1.encrypted_content": ...}, "not persisted"),
        ({"input.1.encrypted_content": "rs"}, "could not be verified"),
        ({"input.1.summary": ...}, "Missing required parameter: 'input[1].summary'"),
        ({"input.+2": USER}, "required following item"),
        ({"input.1": ...}, "required 'reasoning' item"),
        ({"input.2.id": ..., "input.1": ...}, None),
        ({"input.2.id": "call_1"}, "begins with 'fc'"),
        ({"input.3": ...}, "No tool output found"),
        ({"input.3.call_id": "other"}, "No tool call found"),
        ({"input.3.call_id": "c" * 65}, "maximum length 64"),
        ({"input.3.output": [{"type": "input_image", "image_url": SVG_URL}]}, "unsupported image"),
        ({"input.3.output": [{"type": "input_image", "image_url": f"data:image/png;base64,{png()}"}]}, None),
        ({"input.+1": {"role": "assistant", "content": [{"type": "input_text", "text": "Hi"}]}}, "'output_text'"),
        ({"input.+1": {"role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}}, None),
    ],
    "anthropic": [
        ({f"{RESULT}.colour": "red"}, f"{RESULT}.colour: Extra inputs are not permitted"),
        ({"temperature": 0.5}, "`temperature` is deprecated"),
        ({"temperature": 0.5, "model": "claude-haiku-4-5"}, None),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "not supported for this model"),
        ({"thinking": {"type": "adaptive"}, "model": "claude-haiku-4-5"}, "adaptive thinking is not supported"),
        ({"messages.+3": {"role": "assistant", "content": "It is"}}, "prefill"),
        ({"messages.0.content": ""}, "non-empty content"),
        ({f"{RESULT}.content": [text("\n")]}, "non-whitespace text"),
        ({f"{RESULT}.content": "", f"{RESULT}.is_error": True}, "cannot be empty"),
        ({f"{RESULT}.content": [image(png())], f"{RESULT}.is_error": True}, "must be type `text`"),
        ({f"{RESULT}.content": [image(png(), "image/svg+xml")]}, "media_type: Input should be"),
        ({f"{RESULT}.content": [image(png(), "image/jpeg")]}, "appears to be a image/png"),
        ({f"{RESULT}.content": [image("PHN2Zy8+")]}, "Could not process image"),
        ({f"{RESULT}.content": [image(png(8000))] * 20}, None),
        ({f"{RESULT}.content": [image(png(8001))]}, "8000 pixels"),
        ({f"{RESULT}.content": [image(png(2001))] * 21}, "2000 pixels"),
        ({f"{RESULT}.content": [image(png() + "A" * 10 * 2**20)]}, "10 MB maximum"),
        ({"tools.0.name": "stock.level"}, "name: String should match"),
        ({"tools.+1": {"name": "stock_level", "input_schema": SCHEMA}}, "must be unique"),
        ({"tools.0.input_schema.properties.$filter": {}}, "Property keys"),
        ({"tools.0.input_schema.oneOf": [SCHEMA]}, "at the top level"),
        ({"messages.1.content.1.id": "call:1"}, "id: String should match"),
        ({"messages.2.content.+0": text("Here:")}, "without `tool_result` blocks immediately after"),
        ({"messages.2.content.+1": text("Go on.")}, None),
        ({"messages.1": ...}, "unexpected `tool_use_id`"),
        ({"messages.1.content.1": ...}, "cannot be `thinking`"),
        ({"messages.1.content.0.thinking": "Edited."}, "Invalid `signature`"),
        ({"messages.1.content.0.signature": ""}, "Invalid `signature`"),
        ({"messages.0.content": "Edited."}, "bound to a different conversation"),
        ({"system": "Added."}, "bound to a different conversation"),
        ({"tools.0.description": "Added."}, "bound to a different conversation"),
        ({"messages.0.content": "Edited.", "messages.1.content.0": ...}, None),
        ({"messages.0.content": [text(USER["content"], ttl="5m")]}, None),
        ({"system": [text("a", ttl="5m")] * 4, "cache_control": {"type": "ephemeral"}}, "maximum of 4"),
        ({"system": [text("a", ttl="5m"), text("b", ttl="1h")]}, "must not come after"),
    ],
    "azure": [({"tools.0.function.name": "stock.level"}, "does not match pattern")],
    "gemini": [
        ({"store": False}, 'Unknown name "store"'),
        ({"reasoning_effort": "max"}, "Invalid reasoning_effort"),
        ({"tools.0.function.name": "1st"}, "Invalid function name"),
        ({"tools.0.function.parameters.properties.sku": BARE_ARRAY}, "items: missing field"),
        ({"messages.0": ...}, "immediately after a user turn"),
        ({"messages.2": ...}, "number of function response parts"),
        ({SIGNATURE: ...}, "missing a thought_signature"),
        ({SIGNATURE: "c2ln"}, "Corrupted"),
        ({SIGNATURE: DUMMY}, None),
        ({SIGNATURE: ..., "messages.+3": USER}, None),
    ],
    "openrouter": [
        ({"colour": "red"}, None),
        ({"reasoning_effort": "low", "reasoning": {"effort": "high"}}, "must not differ"),
        ({"messages.1.reasoning_details": ...}, "reasoning details to be preserved"),
        ({"messages.2": ...}, "did not have response messages"),
    ],
    "deepseek": [
        ({"tools.0.function.name": "stock.level"}, "does not match pattern"),
        ({"messages.1.reasoning_content": ...}, "must be passed back"),
        ({"messages.1.reasoning_content": ..., "thinking": {"type": "disabled"}}, None),
        ({"messages.+0": {"role": "developer", "content": "Be brief."}}, "unknown variant `developer`"),
    ],
}


@pytest.mark.parametrize(
    ("service", "changes", "words"),
    [pytest.param(name, *rule, id=f"{name}: {rule[1] or 'accepted'}") for name in RULES for rule in RULES[name]],
)
def test_a_rule(talk, service, changes, words):
    conversation = talk(service)
    conversation.step()
    edit(conversation.body, changes)
    if words is None:
        conversation.step()
        return
    with pytest.raises(STATUS_ERRORS) as raised:
        conversation.step()
    assert json.dumps(words)[1:-1] in raised.value.response.text
    assert [refusal.status for refusal in conversation.server.refusals] == [raised.value.status_code]


def test_anthropic_refuses_a_gap_in_the_thinking_unless_it_may_drop_blocks(talk):
    conversation = talk("anthropic", replies=lambda _: Call("stock_level"))
    for _ in range(3):
        conversation.step(stream=True)
    edit(conversation.body, {"messages.3.content.0": ...})
    with pytest.raises(anthropic.BadRequestError, match="messages.5.content.0.*different conversation"):
        conversation.step()

    conversation.body["thinking"] = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    with pytest.raises(anthropic.BadRequestError, match="block_binding"):
        conversation.step()
    conversation.headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    conversation.step()


@pytest.mark.parametrize(
    ("media_type", "data"),
    [
        ("image/jpeg", b"\xff\xd8\xff\xe0\0\x04..\xff\xc0\0\x11\x08" + struct.pack(">HH", 8001, 1)),
        ("image/gif", b"GIF89a" + struct.pack("<HH", 1, 8001)),
        ("image/webp", b"RIFF....WEBPVP8X" + bytes(8) + (8000).to_bytes(6, "little")),
        ("image/webp", b"RIFF....WEBPVP8L" + bytes(5) + struct.pack("<I", 8000 << 14)),
        ("image/webp", b"RIFF....WEBPVP8 " + bytes(10) + struct.pack("<HH", 8001, 1)),
    ],
    ids=["JPEG", "GIF", "extended WebP", "lossless WebP", "lossy WebP"],
)
def test_an_images_size_is_read_in_every_format(media_type, data):
    assert models.images.inspect(base64.b64encode(data)) == (media_type, 8001)


def test_anthropic_reports_what_it_cached(talk):
    conversation = talk("anthropic")
    conversation.body["cache_control"] = {"type": "ephemeral"}
    conversation.step()
    conversation.step()
    names = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]
    usages = [[events[0]["usage"][name] for name in names] for _, _, events in conversation.server.exchanges]
    assert usages == [[2, 8, 0], [2, 2, 6]]


def test_openrouter_needs_the_pieces_of_signed_reasoning_joined(talk):
    conversation = talk("openrouter")
    conversation.body["model"] = "anthropic/claude"
    conversation.step(stream=True)
    deltas = [choice["delta"] for event in conversation.server.exchanges[0][2] for choice in event["choices"]]
    pieces = [piece for delta in deltas for piece in delta.get("reasoning_details", [])]
    edit(conversation.body, {"messages.1.reasoning_details": pieces})
    with pytest.raises(openai.BadRequestError, match="Provider returned error") as raised:
        conversation.step()
    assert "Invalid `signature`" in raised.value.body["metadata"]["raw"]

    joined = pieces[-1] | {"text": "".join(piece.get("text", "") for piece in pieces)}
    edit(conversation.body, {"messages.1.reasoning_details": [joined]})
    assert conversation.step() == "Stock: 14"
