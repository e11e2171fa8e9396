"""How the Responses API sends a reply."""

from .service import THOUGHT, digest, halves

INCOMPLETE_REASONS = {"cut": "max_output_tokens", "context": "max_output_tokens", "filter": "content_filter"}


def encrypt(reasoning_id):
    return f"{reasoning_id}.{digest(reasoning_id)}"


def incomplete_reason(reply):
    return None if reply.stop == "refusal" else INCOMPLETE_REASONS.get(reply.stop, reply.stop)


def item_events(item):
    """The events between an item's `added` and `done`, without the fields that say which item it is."""
    if item["type"] == "function_call":
        yield from (("function_call_arguments.delta", {"delta": part}) for part in halves(item["arguments"]))
        yield "function_call_arguments.done", {"arguments": item["arguments"]}
    for part in item.get("summary", []):
        at = {"summary_index": 0}
        yield "reasoning_summary_part.added", at | {"part": part | {"text": ""}}
        yield from (("reasoning_summary_text.delta", at | {"delta": piece}) for piece in halves(part["text"]))
        yield "reasoning_summary_text.done", at | {"text": part["text"]}
        yield "reasoning_summary_part.done", at | {"part": part}
    for part in item.get("content", []):
        at = {"content_index": 0}
        field, extra = ("refusal", {}) if part["type"] == "refusal" else ("text", {"logprobs": []})
        yield "content_part.added", at | {"part": part | {field: ""}}
        yield from ((f"{part['type']}.delta", at | extra | {"delta": piece}) for piece in halves(part[field]))
        yield f"{part['type']}.done", at | extra | {field: part[field]}
        yield "content_part.done", at | {"part": part}


class ResponseEvents:
    def output(self, reply):
        # An item's id ends in that of its reasoning, so that a later request can be checked without storing it.
        suffix = f"rs_{self.serial}" if self.reasons() else self.serial
        items = []
        if reply.stop == "refusal" or reply.text:
            part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
            if reply.stop == "refusal":
                part = {"type": "refusal", "refusal": reply.text or "I can't help with that."}
            message = {"type": "message", "id": f"msg_{suffix}", "status": "completed", "role": "assistant"}
            items.append(message | {"phase": "commentary" if reply.calls else "final_answer", "content": [part]})
        for index, call in enumerate(reply.calls):
            ids = {"id": f"fc_{index}_{suffix}", "call_id": f"call_{self.serial}_{index}"}
            function = {"name": self.offered_name(call), "arguments": call.json}
            items.append({"type": "function_call", "status": "completed"} | ids | function)
        if items and incomplete_reason(reply):
            items[-1]["status"] = "incomplete"
        if self.reasons():
            wants_summary = (self.request.get("reasoning") or {}).get("summary")
            summary = [{"type": "summary_text", "text": THOUGHT}] if wants_summary else []
            # The SDK's ResponseReasoningItem: the encrypted content is sent even without `include`.
            reasoning = {"type": "reasoning", "id": suffix, "summary": summary, "encrypted_content": encrypt(suffix)}
            items.insert(0, reasoning)
        return items

    def response(self, status, **fields):
        head = {"id": f"resp_{self.serial}", "object": "response", "created_at": 1, "model": self.request["model"]}
        settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return head | settings | {"status": status, "output": [], "error": None, "incomplete_details": None} | fields

    def whole(self, reply):
        read, written = self.input_tokens(reply), reply.output_tokens
        usage = {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        }
        response = self.response("completed", output=self.output(reply), usage=usage)
        reason = incomplete_reason(reply)
        return response | ({"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {})

    def events(self, reply):
        yield "response.created", {"response": self.response("in_progress")}
        yield "response.in_progress", {"response": self.response("in_progress")}
        response = self.whole(reply)
        for index, item in enumerate([] if reply.error and reply.error.in_stream else response["output"]):
            # The SDK warns that the encrypted content is only whole in the `done` event.
            empty = {"status": "in_progress", "content": [], "summary": [], "arguments": "", "encrypted_content": "rs"}
            started = {name: empty.get(name, value) for name, value in item.items()}
            yield "response.output_item.added", {"output_index": index, "item": started}
            for kind, fields in item_events(item):
                yield f"response.{kind}", {"output_index": index, "item_id": item["id"]} | fields
            yield "response.output_item.done", {"output_index": index, "item": item}
        if reply.error:
            body = self.error_body(reply.error)
            failure = {"code": body["error"]["code"] or "server_error", "message": reply.error.message}
            # Reported: the service nests the error as in an HTTP body, although the SDK's type for the event is flat.
            if reply.error.in_stream:
                yield "error", body
            yield "response.failed", {"response": self.response("failed", error=failure)}
        elif reply.stop != "drop":
            yield f"response.{response['status']}", {"response": response}

    def stream(self, reply):
        for number, (kind, fields) in enumerate(self.events(reply)):
            yield {"type": kind, "sequence_number": number} | fields
