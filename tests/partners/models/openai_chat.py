"""OpenAI's Chat Completions API. Other services subclass `Chat`, which has the format without OpenAI's own rules."""

import re

from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from .openai import OpenAI, check_function, check_image, check_length, check_name, refuse_mismatch, refuse_parameter
from .sdk_types import mismatch
from .service import Error, after_last, halves, text_of

REASONS = re.compile(r"o\d|gpt-[5-9]")
# These refuse tools with a reasoning effort. The second group has an effort unless it is set to "none".
NO_TOOLS_WITH_EFFORT = re.compile(r"gpt-5\.[45]|(gpt-5\.6|gpt-6)")


class Chat(OpenAI):
    filter_reason = "content_filter"

    def check(self):
        refuse_mismatch(mismatch(CompletionCreateParamsBase, self.request, allow_unknown=True))

    def check_pairing(self):
        """Reported. Nothing may come between a message's calls and their results."""
        waiting = []
        for index, message in enumerate([*self.request["messages"], {"role": "end"}]):
            param = f"messages.[{index}].role"
            if message["role"] == "tool":
                if message["tool_call_id"] not in waiting:
                    rule = "messages with role 'tool' must be a response to a preceeding message with 'tool_calls'."
                    raise Error(400, f"Invalid parameter: {rule}", param=param)
                waiting.remove(message["tool_call_id"])
            elif waiting:
                text = (
                    "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                    f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}"
                )
                raise Error(400, text, param=param)
            else:
                waiting = [call["id"] for call in message.get("tool_calls", [])]

    def functions(self):
        return [tool["function"] for tool in self.request.get("tools", []) if tool["type"] == "function"]

    def tool_names(self):
        return [function["name"] for function in self.functions()]

    def results(self):
        messages = after_last(self.request["messages"], lambda message: message["role"] == "assistant")
        return [text_of(message["content"]) for message in messages if message["role"] == "tool"]

    def calls_of_this_turn(self):
        """The messages with calls since the user last spoke."""
        messages = after_last(self.request["messages"], lambda message: message["role"] == "user")
        return [message for message in messages if message.get("tool_calls")]

    def message(self, reply):
        calls = [
            {
                "id": f"call_{self.serial}_{index}",
                "type": "function",
                "function": {"name": self.offered_name(call), "arguments": call.json},
            }
            for index, call in enumerate(reply.calls)
        ]
        return {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})

    def deltas(self, message):
        yield {"role": "assistant", "content": ""}
        for name in ["reasoning_content", "content", "refusal"]:
            yield from ({name: part} for part in halves(message.get(name) or ""))
        for index, call in enumerate(message.get("tool_calls", [])):
            yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
            for part in halves(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": part}}]}

    def finish_reason(self, reply):
        reasons = {"cut": "length", "context": "length", "refusal": self.filter_reason, "filter": self.filter_reason}
        return reasons.get(reply.stop, reply.stop) or ("tool_calls" if reply.calls else "stop")

    def usage(self, reply):
        read, written = self.input_tokens(reply), reply.output_tokens
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def envelope(self, kind, choices):
        head = {"id": f"chatcmpl-{self.serial}", "object": kind, "created": 1}
        return head | {"model": self.request["model"], "choices": choices}

    def chunk(self, delta, finish_reason=None):
        return self.envelope("chat.completion.chunk", [{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def error_chunk(self, error):
        return self.error_body(error)

    def wants_usage(self):
        return (self.request.get("stream_options") or {}).get("include_usage")

    def stream(self, reply):
        yield from map(self.chunk, self.deltas(self.message(reply)))
        if reply.error:
            yield self.error_chunk(reply.error)
        elif reply.stop != "drop":
            yield self.chunk({}, self.finish_reason(reply))
            if self.wants_usage():
                yield self.envelope("chat.completion.chunk", []) | {"usage": self.usage(reply)}
            yield "data: [DONE]"

    def whole(self, reply):
        choice = {"index": 0, "message": self.message(reply), "finish_reason": self.finish_reason(reply)}
        return self.envelope("chat.completion", [choice]) | {"usage": self.usage(reply)}


class OpenAIChat(Chat):
    def check(self):
        request = self.request
        refuse_mismatch(mismatch(CompletionCreateParamsBase, request))
        # OpenAI's OpenAPI document.
        check_length(request["messages"], None, "messages")
        if request.get("stream_options") and not request.get("stream"):
            message = "The 'stream_options' parameter is only allowed when 'stream' is enabled."
            raise Error(400, message, param="stream_options")
        if request.get("tools"):
            # Reported.
            check_length(request["tools"], 128, "tools")
        for index, function in enumerate(self.functions()):
            # The SDK's FunctionDefinition.
            check_function(function, 64, f"tools[{index}].function")
        for index, message in enumerate(request["messages"]):
            check_message(message, f"messages[{index}]")
        self.check_pairing()
        self.check_model(request["model"], request.get("reasoning_effort"))

    def check_model(self, model, effort):
        """Reported, the last by LiteLLM and LibreChat."""
        if REASONS.match(model) and self.request.get("max_tokens") is not None:
            refuse_parameter("max_tokens", " Use 'max_completion_tokens' instead.")
        family = NO_TOOLS_WITH_EFFORT.match(model)
        if family and self.functions() and effort != "none" and (effort or family[1]):
            message = (
                f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )
            raise Error(400, message, param="reasoning_effort")

    def check_size(self, tokens, limit):
        message = (
            f"Input tokens exceed the configured limit of {limit} tokens. Your messages resulted in {tokens} tokens. "
            "Please reduce the length of the messages."
        )
        if tokens > limit:
            raise Error(400, message, "context_length_exceeded", "messages")

    def message(self, reply):
        # The SDK's ChatCompletionMessage: a refusal is a field of its own, and finishes like an answer.
        refusal = {"content": None, "refusal": reply.text or "I can't help with that."}
        return super().message(reply) | (refusal if reply.stop == "refusal" else {})

    def finish_reason(self, reply):
        return "stop" if reply.stop == "refusal" else super().finish_reason(reply)


def check_message(message, param):
    """All of these are reported."""
    if "tool_calls" in message:
        check_length(message["tool_calls"], None, f"{param}.tool_calls")
    elif message.get("content") is None and not message.get("refusal"):
        raise Error(400, "Invalid value for 'content': expected a string, got null.", param=f"{param}.content")
    for index, call in enumerate(message.get("tool_calls", [])):
        check_length(call["id"], 40, f"{param}.tool_calls[{index}].id")
        check_name(call[call["type"]]["name"], None, f"{param}.tool_calls[{index}].function.name")
    for part in message["content"] if isinstance(message.get("content"), list) else []:
        if part["type"] == "image_url":
            check_image(part["image_url"]["url"])
