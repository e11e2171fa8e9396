"""OpenAI's Responses API. It stores nothing, so it is only a faithful mock for `store: false`."""

import re

from openai.types.responses.response_create_params import ResponseCreateParamsBase

from .openai import OpenAI, check_function, check_image, check_length, check_name, refuse_mismatch, refuse_parameter
from .responses_events import ResponseEvents, encrypt
from .sdk_types import mismatch
from .service import Error, after_last, text_of

DOES_NOT_REASON = re.compile(r"gpt-[34]")
# The SDK requires these. The OpenAPI document does not or gives a default, or Codex leaves them out.
OPTIONAL = {"strict", "parameters", "detail", "id", "status", "annotations"}


def is_output(item):
    return item.get("type") == "function_call" or item.get("role") == "assistant"


def with_defaults(item):
    if item.get("type") == "reasoning" and item.get("content") is None:
        # Codex sends null, which the SDK's type does not allow.
        return item | {"content": []}
    return {"type": "message"} | item if "role" in item else item


class OpenAIResponses(ResponseEvents, OpenAI):
    def items(self):
        items = self.request.get("input", [])
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        return [with_defaults(item) for item in items]

    def reasons(self):
        effort = (self.request.get("reasoning") or {}).get("effort")
        return not DOES_NOT_REASON.match(self.request["model"]) and effort != "none"

    def check(self):
        request = self.request
        is_codex = "originator" in request.headers
        refuse_mismatch(mismatch(ResponseCreateParamsBase, request | {"input": self.items()}, is_codex, OPTIONAL))
        for name in {"model", "input"} - request.keys():
            raise Error(400, f"Missing required parameter: '{name}'.", "missing_required_parameter", name)
        if previous := request.get("previous_response_id"):
            raise Error(400, f"Previous response with id '{previous}' not found.", "previous_response_not_found")
        # The minimum and the names' lengths are in OpenAI's OpenAPI document.
        if request.get("max_output_tokens") in range(16):
            message = "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
            raise Error(400, message, "integer_below_min_value", "max_output_tokens")
        for index, tool in enumerate(request.get("tools", [])):
            if tool["type"] == "function":
                check_function(tool, 128, f"tools[{index}]")
        # Reported.
        if DOES_NOT_REASON.match(request["model"]):
            if (request.get("reasoning") or {}).get("effort"):
                refuse_parameter("reasoning.effort")
            if "reasoning.encrypted_content" in (request.get("include") or []):
                raise Error(400, "Encrypted content is not supported with this model.", param="include")

        items = self.items()
        for index, item in enumerate(items):
            check_item(item, f"input[{index}]")
        check_reasoning(items)
        check_pairing(items)

    def check_size(self, tokens, limit):
        """Reported, and in Codex's tests: a stream starts with status 200, and then fails."""
        if tokens > limit:
            message = "Your input exceeds the context window of this model. Please adjust your input and try again."
            raise Error(400, message, "context_length_exceeded", "input", in_stream=bool(self.request.get("stream")))

    def tool_names(self):
        # Codex can also list tools in the input, and can group them.
        entries = [entry for holder in [self.request, *self.items()] for entry in holder.get("tools", [])]
        return [tool.get("name", tool["type"]) for entry in entries for tool in entry.get("tools", [entry])]

    def results(self):
        items = after_last(self.items(), is_output)
        return [text_of(item["output"]) for item in items if item.get("type") == "function_call_output"]


def check_item(item, param):
    kind = item.get("type", "item_reference")
    if kind == "item_reference" or kind == "reasoning" and not item.get("encrypted_content"):
        # Reported in openai-agents-python.
        message = (
            f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is set to false. "
            "Try again with `store` set to true, or remove this item from your input."
        )
        raise Error(404, message, param="input")
    if kind in ("function_call", "function_call_output"):
        # OpenAI's OpenAPI document.
        check_length(item.get("call_id") or "", 64, f"{param}.call_id")
    # The rest is reported.
    if kind == "function_call":
        check_name(item["name"], None, f"{param}.name")
        if not item.get("id", "fc").startswith("fc"):
            message = f"Invalid '{param}.id': '{item['id']}'. Expected an ID that begins with 'fc'."
            raise Error(400, message, "invalid_value", f"{param}.id")
    parts = item.get("content") or item.get("output")
    for part in parts if isinstance(parts, list) else []:
        if item.get("role") == "assistant" and part["type"] not in ("output_text", "refusal"):
            message = f"Invalid value: '{part['type']}'. Supported values are: 'output_text' and 'refusal'."
            raise Error(400, message, "invalid_value", f"{param}.content")
        if part["type"] == "input_image":
            check_image(part.get("image_url") or "")


def check_reasoning(items):
    """Reported in the Agents SDK, Pydantic AI and the AI SDK. Reasoning may be left out if the ids after it are too."""
    seen = set()
    for item, following in zip(items, [*items[1:], {}], strict=False):
        name = item.get("id")
        if name and name in seen:
            message = f"Duplicate item found with id {name}. Remove duplicate items from your input and try again."
            raise Error(400, message, param="input")
        seen.add(name)
        if item.get("type") == "reasoning":
            content = item["encrypted_content"]
            if content != encrypt(name or content.partition(".")[0]):
                message = f"The encrypted content for item {name} could not be verified."
                raise Error(400, message, "invalid_encrypted_content")
            if name and not is_output(following):
                message = f"Item '{name}' of type 'reasoning' was provided without its required following item."
                raise Error(400, message, param="input")
        elif (reasoning := re.search(r"rs_\d+$", name or "")) and reasoning[0] not in seen:
            lack = f"was provided without its required 'reasoning' item: '{reasoning[0]}'."
            raise Error(400, f"Item '{name}' of type '{item['type']}' {lack}", param="input")


def check_pairing(items):
    """Reported in the AI SDK."""
    answered = {}
    for item in items:
        if item.get("type") == "function_call":
            answered[item["call_id"]] = False
        elif item.get("type") == "function_call_output":
            if item["call_id"] not in answered:
                message = f"No tool call found for function call output with call_id {item['call_id']}."
                raise Error(400, message, param="input")
            answered[item["call_id"]] = True
    for call_id, is_answered in answered.items():
        if not is_answered:
            raise Error(400, f"No tool output found for function call {call_id}.", param="input")
