"""Anthropic's Messages API: its replies, thinking and cache. The other rules are in `anthropic_rules`."""

import base64
import json
import re

from . import anthropic_rules
from .anthropic_rules import blocks_of, prompt_blocks
from .service import THOUGHT, Error, Service, after_last, digest, halves, text_of

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
STOP_REASONS = {"cut": "max_tokens", "context": "model_context_window_exceeded", "filter": "refusal"}
# Any other name, a made-up one too, behaves like the newest models.
THINKS_ONLY_IF_ASKED = re.compile(r"claude-(3|\w+-4)")
DOES_NOT_CHECK_PREFIX = re.compile(r"claude-(3|\w+-4|\w+-5$)")


def without_markers(block):
    return {name: value for name, value in block.items() if name != "cache_control"}


def sign(thinking, prefix, previous):
    return base64.b64encode(json.dumps([prefix, previous, digest(thinking, prefix, previous)]).encode()).decode()


class Anthropic(Service):
    def check_key(self):
        if not self.has_key("x-api-key"):
            raise Error(401, "invalid x-api-key")
        if "anthropic-version" not in self.request.headers:
            raise Error(400, "anthropic-version: header is required")

    def model_list(self):
        names = ["claude-opus-5-6", "claude-haiku-4-5"]
        facts = {"type": "model", "created_at": "2026-01-01T00:00:00Z", "lifecycle": "active"}
        limits = {"max_input_tokens": self.server.context_window or 200_000, "max_tokens": 64_000}
        models = [{"id": name, "display_name": name} | facts | limits for name in names]
        return {"data": models, "has_more": False, "first_id": names[0], "last_id": names[-1]}

    def error_body(self, error):
        body = {"type": ERROR_TYPES.get(error.status, "api_error"), "message": error.message} | error.extra
        return {"type": "error", "error": body, "request_id": f"req_{self.serial}"}

    def check(self):
        anthropic_rules.check(self.request)
        self.last_thinking = self.check_thinking()

    def check_size(self, tokens, limit):
        if tokens > limit:
            raise Error(400, f"prompt is too long: {tokens} tokens > {limit} maximum")

    def tool_names(self):
        return [tool.get("name", tool.get("type")) for tool in self.request.get("tools", [])]

    def results(self):
        messages = after_last(self.request["messages"], lambda message: message["role"] == "assistant")
        blocks = [block for message in messages for block in blocks_of(message["content"])]
        return [text_of(block.get("content")) for block in blocks if block["type"] == "tool_result"]

    def prefix(self, length):
        """What a thinking block after `length` messages is bound to. Markers and other thinking are not part of it."""
        tools = sorted(digest(without_markers(tool)) for tool in self.request.get("tools", []))
        messages = [{"role": "system", "content": self.request.get("system", [])}, *self.request["messages"][:length]]
        blocks = [(one["role"], without_markers(block)) for one in messages for block in blocks_of(one["content"])]
        return digest(tools, [(role, block) for role, block in blocks if block["type"] != "thinking"])

    def check_thinking(self):
        """Anthropic's "Preserved thinking": blocks may be left out at either end, but not edited or kept after an edit.

        Returns the digest of the last valid block.
        """
        binding = self.request.get("thinking", {}).get("block_binding") or {}
        last = None
        for path, block in prompt_blocks(self.request):
            if block.get("type") != "thinking":
                continue
            invalid = f"{path}: Invalid `signature` in `thinking` block"
            try:
                prefix, previous, _ = json.loads(base64.b64decode(block["signature"]))
            except (ValueError, TypeError):
                raise Error(400, invalid) from None
            if block["signature"] != sign(block["thinking"], prefix, previous):
                raise Error(400, invalid)
            is_bound = prefix == self.prefix(int(path.split(".")[1])) and last in (None, previous)
            if is_bound or DOES_NOT_CHECK_PREFIX.match(self.request["model"]):
                last = digest(block["signature"])
            elif binding.get("prefix_mismatch_behavior") != "drop_block":
                advice = 'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
                raise Error(400, f"{invalid}. The block is bound to a different conversation. {advice}")
        return last

    def content(self, reply):
        thinking = self.request.get("thinking", {})
        is_old = THINKS_ONLY_IF_ASKED.match(self.request["model"])
        if thinking.get("type", "disabled" if is_old else "adaptive") != "disabled":
            # The newest models send only a signature, unless they are asked for a summary.
            text = THOUGHT if (thinking.get("display") or is_old and "summarized") == "summarized" else ""
            signature = sign(text, self.prefix(len(self.request["messages"])), self.last_thinking)
            yield {"type": "thinking", "thinking": text, "signature": signature}
        if reply.text:
            yield {"type": "text", "text": reply.text}
        for index, call in enumerate(reply.calls):
            name = self.offered_name(call)
            yield {"type": "tool_use", "id": f"toolu_{self.serial}_{index}", "name": name, "input": call.json}

    def usage(self, reply):
        """The three input counts add up to the input. Their shares are made up, and no prompt is too short to cache."""
        prefixes, marked = [digest(self.request["model"])], []
        for _, block in prompt_blocks(self.request):
            prefixes.append(digest(prefixes[-1], without_markers(block)))
            marked += prefixes[-1:] if block.get("cache_control") else []
        marked += prefixes[-1:] if self.request.get("cache_control") else []
        total = self.input_tokens(reply)
        cached = total * 4 // 5 if marked else 0
        is_hit = marked and self.server.cached_prompts.intersection(prefixes[: prefixes.index(marked[-1]) + 1])
        read = cached * 3 // 4 if is_hit else 0
        self.server.cached_prompts.update(marked)
        cache = {"cache_creation_input_tokens": cached - read, "cache_read_input_tokens": read}
        return cache | {"input_tokens": total - cached, "output_tokens": reply.output_tokens}

    def message(self, reply):
        reason = STOP_REASONS.get(reply.stop, reply.stop) or ("tool_use" if reply.calls else "end_turn")
        head = {"id": f"msg_{self.serial}", "type": "message", "role": "assistant", "model": self.request["model"]}
        stop = {"stop_reason": reason, "stop_sequence": None}
        return head | stop | {"content": list(self.content(reply)), "usage": self.usage(reply)}

    def whole(self, reply):
        message = self.message(reply)
        for block in message["content"]:
            if block["type"] == "tool_use":
                try:
                    block["input"] = json.loads(block["input"])
                except ValueError:
                    block["input"] = {}
        return message

    def stream(self, reply):
        message = self.message(reply)
        start = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": message | start}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            empty = {"text": "", "thinking": "", "signature": "", "input": {}}
            started = {name: empty.get(name, value) for name, value in block.items()}
            yield {"type": "content_block_start", "index": index, "content_block": started}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas(block))
            yield {"type": "content_block_stop", "index": index}
        if reply.error:
            yield self.error_body(reply.error)
        elif reply.stop != "drop":
            stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
            # These counts are totals, which a client must not add to the first ones.
            yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
            yield {"type": "message_stop"}


def deltas(block):
    if block["type"] == "thinking":
        yield from ({"type": "thinking_delta", "thinking": part} for part in halves(block["thinking"]) or [""])
        yield {"type": "signature_delta", "signature": block["signature"]}
    elif block["type"] == "text":
        yield from ({"type": "text_delta", "text": part} for part in halves(block["text"]))
    else:
        parts = [] if block["input"] == "{}" else halves(block["input"])
        yield from ({"type": "input_json_delta", "partial_json": part} for part in ["", *parts])
