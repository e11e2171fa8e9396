"""A mock model server for the OpenAI and Anthropic APIs. It asks for one tool call, and answers with its result."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The arguments are streamed in two parts.
STOCK_CALL = ("stock_level", '{"sku": "LMP', '-2041"}')


def chat_chunk(delta, finish_reason=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}


def chat_completions(request, server):
    """OpenAI's Chat Completions API."""
    last_message = request["messages"][-1]
    if last_message["role"] == "tool":
        yield chat_chunk({"role": "assistant", "content": server.answer or "Stock: "})
        yield chat_chunk({"content": "" if server.answer else last_message["content"]}, "stop")
    else:
        function = {"name": server.tool, "arguments": ""}
        call = {"index": 0, "id": "call_1", "type": "function", "function": function}
        yield chat_chunk({"role": "assistant", "tool_calls": [call]})
        for part in server.argument_parts:
            yield chat_chunk({"tool_calls": [{"index": 0, "function": {"arguments": part}}]})
        yield chat_chunk({}, "tool_calls")
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    yield chat_chunk({}) | {"choices": [], "usage": usage}


def anthropic_tool_results(request):
    results = []
    for message in request["messages"]:
        if isinstance(message["content"], list):
            results += [block["content"] for block in message["content"] if block["type"] == "tool_result"]
    return results


def messages(request, server):
    """Anthropic's Messages API."""
    results = anthropic_tool_results(request)
    if results:
        result_text = results[0] if isinstance(results[0], str) else results[0][0]["text"]
        block = {"type": "text", "text": ""}
        deltas = [{"type": "text_delta", "text": part} for part in (server.answer or "Stock: ", result_text)]
        stop_reason = "end_turn"
    else:
        # Claude Code adds a prefix to the tool's name.
        name = next(tool["name"] for tool in request["tools"] if tool["name"].endswith(server.tool))
        block = {"type": "tool_use", "id": "toolu_1", "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in server.argument_parts]
        stop_reason = "tool_use"

    message = {
        "id": f"msg_{len(results)}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": {"input_tokens": 10, "output_tokens": 1},
    }
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": stop_reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 2}}
    yield {"type": "message_stop"}


def responses(request, server):
    """OpenAI's Responses API, which Codex uses."""
    results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    if results:
        content = [{"type": "output_text", "text": f"Stock: {results[0]}"}]
        item = {"type": "message", "id": "m", "role": "assistant", "content": content}
    else:
        arguments = "".join(server.argument_parts)
        item = {"type": "function_call", "call_id": "c", "name": server.tool, "arguments": arguments}
    yield {"type": "response.created", "response": {"id": "r"}}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    yield {"type": "response.completed", "response": {"id": "r", "usage": usage}}


ROUTES = {"/v1/chat/completions": chat_completions, "/v1/messages": messages, "/v1/responses": responses}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        route = ROUTES.get(self.path.split("?")[0])
        if not route:
            self.send_error(404)
            return
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        events = list(route(request, self.server))
        self.server.exchanges.append((self.headers, request, events))

        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            event_line = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{event_line}data: {json.dumps(event)}\n\n".encode())
        if route is chat_completions:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    def __init__(self, call, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tool = call[0]
        self.argument_parts = call[1:]
        self.answer = answer
        self.exchanges = []


def start(call=STOCK_CALL, answer=None):
    """`call` is a tool's name, followed by the parts of its JSON arguments. `answer` is how the answer begins."""
    server = ModelServer(call, answer)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
