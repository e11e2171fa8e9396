"""Gemini's OpenAI-compatible endpoint."""

import re

from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from .openai_chat import Chat
from .service import Error, digest, halves, has_type, subschemas

# Reported: these fields of OpenAI's are unknown here. Others may be too.
UNKNOWN = {"store", "frequency_penalty", "web_search_options"}
FIELDS = CompletionCreateParamsBase.__annotations__.keys() - UNKNOWN | {"stream", "extra_body"}
EFFORTS = ["high", "low", "medium", "minimal", "none"]
# Google's "Thought signatures" gives these for calls that Gemini did not make.
DUMMY_SIGNATURES = ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"]
STATUSES = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


class Gemini(Chat):
    models = ("models/gemini-3.8-flash", "models/gemini-2.5-flash")
    # Reported. It does not fit the SDK's type.
    filter_reason = "content_filter: PROHIBITED_CONTENT"

    def check_key(self):
        # Reported: it is not a 401.
        if not self.has_key():
            raise Error(400, "Please pass a valid API key")

    def error_body(self, error):
        """Reported: the body is a list."""
        return [self.error_chunk(error)]

    def error_chunk(self, error):
        status = STATUSES.get(error.status, "INTERNAL")
        return {"error": {"code": error.status, "message": error.message, "status": status}}

    def check(self):
        for name in sorted(self.request.keys() - FIELDS):
            raise Error(400, f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.')
        # Reported.
        if (effort := self.request.get("reasoning_effort")) and effort not in EFFORTS:
            raise Error(400, f"Invalid reasoning_effort: {effort}. Valid values are: {', '.join(EFFORTS)}")
        super().check()
        for index, function in enumerate(self.functions()):
            check_function(function, f"* GenerateContentRequest.tools[0].function_declarations[{index}]")
        self.check_order()
        self.check_signatures()

    def check_order(self):
        """Reported."""
        messages = [message for message in self.request["messages"] if message["role"] not in ("system", "developer")]
        if messages and messages[0].get("tool_calls"):
            rule = "function call turn comes immediately after a user turn or after a function response turn."
            raise Error(400, f"Please ensure that {rule}")
        try:
            self.check_pairing()
        except Error:
            rule = "function response parts is equal to the number of function call parts of the function call turn."
            raise Error(400, f"Please ensure that the number of {rule}") from None

    def check_signatures(self):
        """Google's "Thought signatures": from Gemini 3, the first call of each step of the current turn needs one."""
        for message in [] if "gemini-2" in self.request["model"] else self.calls_of_this_turn():
            call = message["tool_calls"][0]
            signature = (call.get("extra_content") or {}).get("google", {}).get("thought_signature")
            if not signature:
                text = (
                    "Function call is missing a thought_signature in functionCall parts. This is required for tools to "
                    f"work correctly. Additional data, function call `default_api:{call['function']['name']}`."
                )
                raise Error(400, text)
            if signature not in [digest(call["id"]), *DUMMY_SIGNATURES]:
                raise Error(400, "Corrupted thought signature.")

    def check_size(self, tokens, limit):
        if tokens > limit:
            message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit})."
            raise Error(400, message)

    def message(self, reply):
        message = super().message(reply)
        for call in message.get("tool_calls", [])[:1]:
            call["extra_content"] = {"google": {"thought_signature": digest(call["id"])}}
        return message

    def deltas(self, message):
        yield from ({"role": "assistant", "content": part} for part in halves(message["content"] or ""))
        # Reported: a call has no `index`, which the SDK's type requires.
        yield from ({"role": "assistant", "tool_calls": [call]} for call in message.get("tool_calls", []))

    def finish_reason(self, reply):
        # Reported in googleapis/python-genai: only a reply that is not streamed says "tool_calls".
        return "stop" if self.request.get("stream") and not reply.stop else super().finish_reason(reply)


def check_function(function, where):
    # Google's FunctionDeclaration.
    if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", function["name"]):
        raise Error(400, f"{where}.name: Invalid function name. Must start with a letter or an underscore.")
    # Reported for Gemini's own API, to which this endpoint translates. That API also refuses keywords such as `const`
    # and `additionalProperties`, but no report shows that they reach it from here.
    for path, schema in subschemas(function.get("parameters")):
        if has_type(schema, "array") and "items" not in schema:
            raise Error(400, f"{where}.parameters.{'.'.join(path)}.items: missing field.")
