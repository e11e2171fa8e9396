"""Azure OpenAI's v1 API: OpenAI's rules, with another key header and a content filter."""

from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses
from .service import Error

SAFE = {name: {"filtered": False, "severity": "safe"} for name in ["hate", "self_harm", "sexual", "violence"]}
PROMPT_RESULTS = {"prompt_filter_results": [{"prompt_index": 0, "content_filter_results": SAFE}]}
# A reply for a prompt that the filter stops. LiteLLM's documentation has the shape.
PROMPT_FILTERED = Error(
    400,
    "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
    "content_filter",
    "prompt",
    extra={
        "innererror": {
            "code": "ResponsibleAIPolicyViolation",
            "content_filter_result": SAFE | {"violence": {"filtered": True, "severity": "high"}},
        },
    },
)


class Azure:
    def check_key(self):
        if not self.has_key("api-key"):
            raise Error(401, "Access denied due to invalid subscription key or wrong API endpoint.", "401")


class AzureResponses(Azure, OpenAIResponses):
    pass


class AzureChat(Azure, OpenAIChat):
    def stream(self, reply):
        # From recorded streams. The empty `object` does not fit the SDK's type.
        yield {"choices": [], "created": 0, "id": "", "model": "", "object": ""} | PROMPT_RESULTS
        yield from super().stream(reply)

    def whole(self, reply):
        return super().whole(reply) | PROMPT_RESULTS
