"""What OpenAI's Chat Completions and Responses APIs share."""

import re

from . import images
from .service import Error, Service, has_type, subschemas

NAME_PATTERN = "^[a-zA-Z0-9_-]+$"
ROOT_KEYWORDS = ["oneOf", "anyOf", "allOf", "enum", "const", "not"]


class OpenAI(Service):
    models = ("gpt-6.2-sol", "gpt-5.6-sol", "gpt-4.1")

    def check_key(self):
        if not self.has_key():
            raise Error(401, "Incorrect API key provided.", "invalid_api_key")

    def model_list(self):
        models = [{"id": name, "object": "model", "created": 1, "owned_by": "system"} for name in self.models]
        return {"object": "list", "data": models}

    def error_body(self, error):
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        code = error.code or ("rate_limit_exceeded" if error.status == 429 else None)
        return {"error": {"message": error.message, "type": kind, "param": error.param, "code": code} | error.extra}


def refuse_mismatch(found):
    if not found:
        return
    param = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in found.path).lstrip(".")
    if found.kind == "extra_forbidden":
        raise Error(400, f"Unknown parameter: '{param}'.", "unknown_parameter", param)
    if found.kind == "missing":
        raise Error(400, f"Missing required parameter: '{param}'.", "missing_required_parameter", param)
    raise Error(400, f"Invalid value for '{param}': {found.message}.", "invalid_value", param)


def refuse_parameter(param, advice=""):
    message = f"Unsupported parameter: '{param}' is not supported with this model.{advice}"
    raise Error(400, message, "unsupported_parameter", param)


def check_length(value, limit, param):
    kind, article = ("string", "a string") if isinstance(value, str) else ("array", "an array")
    if not value:
        message = f"empty {kind}. Expected {article} with minimum length 1, but got an empty {kind} instead."
        raise Error(400, f"Invalid '{param}': {message}", f"empty_{kind}", param)
    if limit and len(value) > limit:
        message = f"Expected {article} with maximum length {limit}, but got {article} with length {len(value)} instead."
        raise Error(400, f"Invalid '{param}': {kind} too long. {message}", f"{kind}_above_max_length", param)


def check_name(name, limit, param):
    check_length(name, limit, param)
    if not re.fullmatch(NAME_PATTERN, name):
        message = f"string does not match pattern. Expected a string that matches the pattern '{NAME_PATTERN}'."
        raise Error(400, f"Invalid '{param}': {message}", "invalid_value", param)


def schema_faults(root, strict):
    """All of these are reported."""
    if root.get("type") != "object":
        yield f"schema must be a JSON Schema of 'type: \"object\"', got 'type: \"{root.get('type')}\"'."
    if root.keys() & ROOT_KEYWORDS:
        yield f"schema must have type 'object' and not have {'/'.join(map(repr, ROOT_KEYWORDS))} at the top level."
    for path, schema in subschemas(root):
        if has_type(schema, "array") and "items" not in schema:
            yield f"In context={path}, array schema missing items."
        if strict and has_type(schema, "object"):
            if schema.get("additionalProperties") is not False:
                yield f"In context={path}, 'additionalProperties' is required to be supplied and to be false."
            if set(schema.get("required", [])) != set(schema.get("properties", {})):
                rule = "is required to be supplied and to be an array including every key in properties."
                yield f"In context={path}, 'required' {rule}"


def check_function(function, name_limit, param):
    check_name(function["name"], name_limit, f"{param}.name")
    if function.get("parameters") and (fault := next(schema_faults(function["parameters"], function.get("strict")), 0)):
        message = f"Invalid schema for function '{function['name']}': {fault}"
        raise Error(400, message, "invalid_function_parameters", f"{param}.parameters")


def check_image(url):
    """Reported."""
    if url.startswith("data:") and not images.inspect(url.partition(";base64,")[2])[0]:
        advice = "Please make sure your image has of one the following formats: ['png', 'jpeg', 'gif', 'webp']."
        raise Error(400, f"You uploaded an unsupported image. {advice}", "invalid_image_format")
