"""Models on loopback, at the wire. Each asks for the stock of lamps, and then answers with what it was given."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ARGUMENTS = ['{"sku": "LMP', '-2041"}']


def chat_completions(request, server):
    def chunk(delta, end=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": end}]
        return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}

    last = request["messages"][-1]
    if last["role"] == "tool":
        yield chunk({"role": "assistant", "content": server.answer or "Stock: "})
        yield chunk({"content": "" if server.answer else last["content"]}, "stop")
    else:
        name, *parts = server.call
        call = {"index": 0, "id": "call_1", "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk({"role": "assistant", "tool_calls": [call]})
        yield from (chunk({"tool_calls": [{"index": 0, "function": {"arguments": part}}]}) for part in parts)
        yield chunk({}, "tool_calls")
    yield chunk({}) | {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}}


def messages(request, server):
    blocks = [block for one in request["messages"] if isinstance(one["content"], list) for block in one["content"]]
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    if results:
        said = results[0] if isinstance(results[0], str) else results[0][0]["text"]
        parts = (server.answer or "Stock: ", said)
        block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in parts]
    else:
        wanted, *parts = server.call
        name = next(tool["name"] for tool in request["tools"] if tool["name"].endswith(wanted))
        block = {"type": "tool_use", "id": "toolu_1", "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
    message = {"id": f"msg_{len(results)}", "type": "message", "role": "assistant", "model": request["model"]}
    yield {
        "type": "message_start",
        "message": message | {"content": [], "usage": {"input_tokens": 10, "output_tokens": 1}},
    }
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield from ({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": 0}
    end = {"stop_reason": "end_turn" if results else "tool_use", "stop_sequence": None}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": 2}}
    yield {"type": "message_stop"}


def responses(request, _):
    results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    if results:
        content = [{"type": "output_text", "text": f"Stock: {results[0]}"}]
        item = {"type": "message", "id": "m", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": "c", "name": "stock_level", "arguments": "".join(ARGUMENTS)}
    yield {"type": "response.created", "response": {"id": "r"}}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    yield {"type": "response.completed", "response": {"id": "r", "usage": usage}}


ROUTES = {"/v1/chat/completions": chat_completions, "/v1/messages": messages, "/v1/responses": responses}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        route = ROUTES.get(self.path.split("?")[0])
        if not route:
            return self.send_error(404)
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        events = list(route(request, self.server))
        self.server.exchanges.append((self.headers, request, events))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return self.wfile.write(b"data: [DONE]\n\n" if route is chat_completions else b"")

    def log_message(self, *_):
        pass


def start(call=("stock_level", *ARGUMENTS), answer=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.exchanges, server.url = [], f"http://127.0.0.1:{server.server_port}"
    server.call, server.answer = call, answer
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
