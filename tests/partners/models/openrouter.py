"""OpenRouter, as in its API reference. It ignores unknown fields, and wraps the errors of the model's provider."""

import json

from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from .openai import refuse_mismatch
from .openai_chat import Chat
from .sdk_types import mismatch
from .service import THOUGHT, Error, digest, halves

ERROR_TYPES = {429: "rate_limit_exceeded", 502: "provider_unavailable", 503: "provider_overloaded"}


def provider_error(raw):
    """Reported: the message says nothing, and the reason is in the metadata."""
    return Error(400, "Provider returned error", extra={"metadata": {"raw": raw, "provider_name": "Mock"}})


class OpenRouter(Chat):
    models = ("anthropic/claude-opus-5.5", "google/gemini-3.8-flash")

    def check_key(self):
        # The list of models is public.
        if not self.has_key() and "/models" not in self.request.path:
            raise Error(401, "No auth credentials found")

    def error_body(self, error):
        return {"error": {"code": error.status, "message": error.message} | error.extra}

    def error_chunk(self, error):
        """The finish reason does not fit the SDK's type."""
        metadata = {"error_type": error.code or ERROR_TYPES.get(error.status, "server")}
        return self.chunk({"content": ""}, "error") | {
            "error": {"metadata": metadata} | self.error_body(error)["error"]
        }

    def check(self):
        request = self.request
        # A tool's result may hold whatever a user's message may.
        messages = [one | {"role": "user"} if "tool_call_id" in one else one for one in request.get("messages", [])]
        refuse_mismatch(mismatch(CompletionCreateParamsBase, request | {"messages": messages}, allow_unknown=True))
        if len({request.get("reasoning_effort"), (request.get("reasoning") or {}).get("effort")} - {None}) > 1:
            raise Error(400, "reasoning_effort and reasoning.effort must not differ")
        try:
            self.check_pairing()
        except Error as error:
            raise provider_error(json.dumps({"error": {"message": error.message}})) from None
        for message in self.calls_of_this_turn():
            self.check_details(message.get("reasoning_details") or [], message["tool_calls"][0]["id"])

    def check_details(self, details, call_id):
        """OpenRouter's "Reasoning tokens": the blocks must come back as they were made. The texts are reported."""
        if self.is_claude():
            # The pieces have to be joined, as OpenRouter's own AI SDK provider does, or some lack the signature.
            if any(detail.get("signature") != digest(detail.get("text")) for detail in details):
                raise provider_error("messages.1.content.0: Invalid `signature` in `thinking` block")
        elif digest(call_id) not in [detail.get("data") for detail in details]:
            raise provider_error("Gemini models require OpenRouter reasoning details to be preserved in each request.")

    def check_size(self, tokens, limit):
        """Reported. The room for the answer counts too."""
        output = self.request.get("max_completion_tokens") or self.request.get("max_tokens") or 0
        if tokens + output > limit:
            message = (
                f"This endpoint's maximum context length is {limit} tokens. However, you requested about "
                f"{tokens + output} tokens ({tokens} of text input, {output} in the output). Please reduce the length "
                "of either one, or use the context-compression plugin to compress your prompt automatically."
            )
            raise Error(400, message)

    def is_claude(self):
        """Claude signs the text of its reasoning. Any other model behaves like Gemini, which encrypts a block."""
        return self.request["model"].startswith("anthropic/")

    def message(self, reply):
        message = super().message(reply)
        details = [{"type": "reasoning.text", "text": THOUGHT, "format": "google-gemini-v1", "index": 0}]
        if self.is_claude():
            details[0] |= {"format": "anthropic-claude-v1", "signature": digest(THOUGHT)}
        elif reply.calls:
            call_id = message["tool_calls"][0]["id"]
            encrypted = {"type": "reasoning.encrypted", "id": call_id, "data": digest(call_id)}
            details.append(encrypted | {"format": "google-gemini-v1", "index": 0})
        return message | {"reasoning": THOUGHT, "reasoning_details": details}

    def deltas(self, message):
        text, *encrypted = message["reasoning_details"]
        head = {name: text[name] for name in ["type", "format", "index"]}
        for part in halves(text["text"]):
            yield {"role": "assistant", "content": "", "reasoning": part, "reasoning_details": [head | {"text": part}]}
        if "signature" in text:
            yield {"reasoning_details": [head | {"signature": text["signature"]}]}
        yield from super().deltas(message)
        if encrypted:
            yield {"reasoning_details": encrypted}

    def wants_usage(self):
        return True

    def stream(self, reply):
        for index, event in enumerate(super().stream(reply)):
            if index in (0, 2):
                yield ": OPENROUTER PROCESSING"
            yield event
