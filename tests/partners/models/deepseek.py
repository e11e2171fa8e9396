"""DeepSeek's Chat Completions API. It ignores unknown fields."""

from .openai import check_name
from .openai_chat import Chat
from .service import THOUGHT, Error


class DeepSeek(Chat):
    models = ("deepseek-flash", "deepseek-v4-pro")

    def error_body(self, error):
        """Reported: the code repeats the type, even when the context is too long."""
        body = super().error_body(error)["error"]
        return {"error": body | {"code": body["type"], "param": None}}

    def thinks(self):
        """DeepSeek's "Thinking Mode": it is on by default."""
        is_disabled = (self.request.get("thinking") or {}).get("type") == "disabled"
        return not is_disabled and self.request.get("reasoning_effort") != "none"

    def check(self):
        super().check()
        for index, name in enumerate(self.tool_names()):
            # Reported.
            check_name(name, None, f"tools[{index}].function.name")
        for index, message in enumerate(self.request["messages"]):
            # Reported.
            if message["role"] == "developer":
                fault = "unknown variant `developer`, expected one of `system`, `user`, `assistant`, `tool`"
                where = f"messages[{index}].role"
                raise Error(422, f"Failed to deserialize the JSON body into the target type: {where}: {fault}")
            # "Thinking Mode": with tools, the reasoning of every earlier message is needed, not only this turn's.
            lacks_reasoning = message["role"] == "assistant" and message.get("reasoning_content") is None
            if lacks_reasoning and self.thinks() and self.functions():
                raise Error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        self.check_pairing()

    def check_size(self, tokens, limit):
        """Reported. The room for the answer counts too."""
        output = self.request.get("max_tokens") or 0
        if tokens + output > limit:
            message = (
                f"This model's maximum context length is {limit} tokens. However, you requested {tokens + output} "
                f"tokens ({tokens} in the messages, {output} in the completion). Please reduce the length of the "
                "messages or completion."
            )
            raise Error(400, message)

    def message(self, reply):
        return super().message(reply) | ({"reasoning_content": THOUGHT} if self.thinks() else {})
