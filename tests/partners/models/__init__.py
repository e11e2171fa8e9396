"""Strict mocks of the model providers on one loopback server. Each refuses what its service refuses.

A rule names its source. "Reported" means that users of the service have published the error, which no document has.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .anthropic import Anthropic
from .azure import PROMPT_FILTERED, AzureChat, AzureResponses
from .deepseek import DeepSeek
from .gemini import Gemini
from .ollama import Ollama
from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses
from .openrouter import OpenRouter
from .service import KEY, Call, Error, Reply, Request

__all__ = ["KEY", "PROMPT_FILTERED", "Call", "Error", "Reply", "start"]

STOCK_CALL = ("stock_level", '{"sku": "LMP-2041"}')
ROUTES = {
    "/v1/chat/completions": OpenAIChat,
    "/v1/responses": OpenAIResponses,
    "/v1/messages": Anthropic,
    "/azure/openai/v1/chat/completions": AzureChat,
    "/azure/openai/v1/responses": AzureResponses,
    "/gemini/v1beta/openai/chat/completions": Gemini,
    "/openrouter/api/v1/chat/completions": OpenRouter,
    "/deepseek/chat/completions": DeepSeek,
    "/deepseek/v1/chat/completions": DeepSeek,
    "/ollama/v1/chat/completions": Ollama,
}
MODEL_LISTS = {
    path.replace("chat/completions", "models"): service for path, service in ROUTES.items() if "/chat/" in path
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.split("?")[0]
        is_anthropic = path == "/v1/models" and ("x-api-key" in self.headers or "anthropic-version" in self.headers)
        self.serve(Anthropic if is_anthropic else MODEL_LISTS.get(path), self.list_models)

    def do_POST(self):
        self.serve(ROUTES.get(self.path.split("?")[0]), self.answer)

    def serve(self, service_type, respond):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if not service_type:
            self.server.refusals.append(Error(404, f"no service has {self.command} {self.path}"))
            self.send_error(404)
            return
        service = service_type(Request(self.path, self.headers, body), self.server)
        try:
            service.check_key()
            respond(service)
        except Error as error:
            self.server.refusals.append(error)
            if error.in_stream:
                self.send_events(service.stream(Reply(error=error)))
            else:
                self.send_failure(service, error)

    def list_models(self, service):
        self.send_json(200, service.model_list())

    def answer(self, service):
        request = service.request
        request.parse()
        service.check()
        if self.server.context_window:
            service.check_size(request.tokens, self.server.context_window)
        request.tools, request.results = service.tool_names(), service.results()

        reply = self.server.next_reply(request)
        # Without a stream, an error can only be sent as a status.
        if not isinstance(reply, Error) and reply.error and not request.get("stream"):
            reply = reply.error
        if isinstance(reply, Error):
            self.server.exchanges.append((self.headers, request, []))
            self.send_failure(service, reply)
        elif request.get("stream"):
            events = list(service.stream(reply))
            self.server.exchanges.append((self.headers, request, [one for one in events if isinstance(one, dict)]))
            self.send_events(events)
        else:
            body = service.whole(reply)
            self.server.exchanges.append((self.headers, request, [body]))
            self.send_json(200, body)

    def send_failure(self, service, error):
        self.send_json(error.status, service.error_body(error), error.headers)

    def send_json(self, status, body, headers=()):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def send_events(self, events):
        """An event is a JSON object, or a line to send as it is."""
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            if isinstance(event, dict):
                event = (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}"
            self.wfile.write(f"{event}\n\n".encode())

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    def __init__(self, replies, context_window):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = replies if callable(replies) else iter(replies)
        self.context_window = context_window
        # The headers, the request and the events of each request that was accepted.
        self.exchanges = []
        # An Error for each request that was not.
        self.refusals = []
        self.cached_prompts = set()
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "AZURE_OPENAI_ENDPOINT": f"{self.url}/azure",
            "GEMINI_BASE_URL": f"{self.url}/gemini/v1beta/openai",
            "OPENROUTER_BASE_URL": f"{self.url}/openrouter/api/v1",
            "OLLAMA_HOST": f"{self.url}/ollama",
        } | {f"{name}_API_KEY": KEY for name in ["OPENAI", "ANTHROPIC", "AZURE_OPENAI", "GEMINI", "OPENROUTER"]}

    def next_reply(self, request):
        reply = self.replies(request) if callable(self.replies) else next(self.replies, None)
        if reply is None:
            raise Error(400, "the mock has no reply left")
        if isinstance(reply, Call):
            return Reply(calls=[reply])
        return Reply(reply) if isinstance(reply, str) else reply

    def shutdown(self):
        super().shutdown()
        self.server_close()


def start(call=STOCK_CALL, answer=None, replies=None, context_window=None):
    """Starts a server that asks for `call`, a tool's name and JSON arguments, and then says `answer` and the result.

    `replies` replaces that. It is a list with one item for each accepted request, or a function of the Request. An
    item is a Reply, an Error, a Call or a text. A request of more than `context_window` tokens is refused.
    """

    def call_then_answer(request):
        if request.results:
            return (answer or "Stock: ") + request.results[0]
        return Call(call[0], "".join(call[1:]))

    server = ModelServer(call_then_answer if replies is None else replies, context_window)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    return server
