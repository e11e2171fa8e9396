"""The replies that a test can ask for, and what all services share."""

import base64
import hashlib
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

KEY = "made-up-key"
THOUGHT = "The tools may know this."
SERIALS = itertools.count(1)


@dataclass
class Error(Exception):
    """An HTTP error, which each service sends in its own shape. `extra` is merged into the error object."""

    status: int
    message: str = "The mock was told to fail."
    code: str | None = None
    param: str | None = None
    headers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)
    in_stream: bool = False


@dataclass
class Call:
    """`arguments` may be a string, so that it can be cut or broken."""

    name: str
    arguments: dict | str = "{}"

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    """`stop` is "cut", "context", "refusal", "filter", "drop" (the stream just ends) or a service's own word.

    `error` is sent inside the stream, after the text and the calls.
    """

    text: str = ""
    calls: Sequence[Call] = ()
    stop: str | None = None
    error: Error | None = None
    input_tokens: int | None = None
    output_tokens: int = 2


class Request(dict):
    """The JSON body. `tools` has the offered tools' names, and `results` the results of the model's last calls."""

    def __init__(self, path, headers, body):
        self.path = path
        self.headers = headers
        self.body = body
        self.tokens = len(body) // 4
        self.tools = []
        self.results = []

    def parse(self):
        try:
            self.update(**json.loads(self.body))
        except (ValueError, TypeError):
            raise Error(400, "The request body is not a JSON object.") from None


class Service:
    """Handles one request. A subclass adds check, check_size, tool_names, results, stream, whole and error_body."""

    def __init__(self, request, server):
        self.request = request
        self.server = server
        self.serial = next(SERIALS)

    def has_key(self, header=None):
        headers = self.request.headers
        return headers["authorization"] == f"Bearer {KEY}" or bool(header and headers[header] == KEY)

    def input_tokens(self, reply):
        """A fixed count is easy to assert on, but a test of the context window needs one that grows."""
        if reply.input_tokens is not None:
            return reply.input_tokens
        return self.request.tokens if self.server.context_window else 10

    def offered_name(self, call):
        """Claude Code adds a prefix to a tool's name."""
        prefixed = (name for name in self.request.tools if name.endswith(f"__{call.name}"))
        return call.name if call.name in self.request.tools else next(prefixed, call.name)


def halves(text):
    """Everything is streamed in pieces, so that a client has to join them."""
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def digest(*values):
    """Signatures are computed and not stored, so a conversation can go on with another server."""
    return base64.b64encode(hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()).decode()


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def after_last(items, is_mark):
    return items[max((index + 1 for index, item in enumerate(items) if is_mark(item)), default=0) :]


def subschemas(schema, path=()):
    """Yields the path and the value of a JSON schema and of each schema in it."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword in ["properties", "$defs", "definitions"]:
        for name, child in (schema.get(keyword) or {}).items():
            yield from subschemas(child, (*path, keyword, name))
    for keyword in ["anyOf", "oneOf", "allOf"]:
        for index, child in enumerate(schema.get(keyword) or []):
            yield from subschemas(child, (*path, keyword, str(index)))
    for keyword in ["items", "additionalProperties"]:
        yield from subschemas(schema.get(keyword), (*path, keyword))


def has_type(schema, name):
    types = schema.get("type")
    return name in types if isinstance(types, list) else types == name
