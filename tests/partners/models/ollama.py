"""Ollama's OpenAI-compatible endpoint. Only the request's types are checked."""

from .openai_chat import Chat


class Ollama(Chat):
    models = ("qwen3:8b",)

    def check_key(self):
        """It needs no key."""

    def check_size(self, tokens, limit):
        """It cuts a long prompt and says nothing."""
