"""Checks a request against an official SDK's parameter types."""

import functools
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator


@dataclass
class Mismatch:
    path: list
    # One of pydantic's error types, such as "missing" or "extra_forbidden".
    kind: str
    message: str


def tighten(node, unknown, optional):
    """Copies a pydantic schema. Iterables become lists, as pydantic would only check their items when they are read."""
    if isinstance(node, list | tuple):
        return type(node)(tighten(item, unknown, optional) for item in node)
    if not isinstance(node, dict):
        return node
    node = {key: tighten(value, unknown, optional) for key, value in node.items()}
    if node.get("type") == "generator":
        node["type"] = "list"
    if node.get("type") == "typed-dict" and node.get("extra_behavior") != "allow":
        node["extra_behavior"] = unknown
        for name in optional & node["fields"].keys():
            node["fields"][name]["required"] = False
    return node


@functools.cache
def validator(sdk_type, unknown, optional):
    return SchemaValidator(tighten(TypeAdapter(sdk_type).core_schema, unknown, optional))


def most_telling(errors):
    """A union fails once for each member. This picks the deepest error in a member whose `type` or `role` fits."""
    tags = [error for error in errors if error["loc"][-1] in ("type", "role") and error["type"] != "extra_forbidden"]
    wrong_members = {error["loc"][:-1] for error in tags}

    def fits(location):
        return not any(location[:length] in wrong_members for length in range(len(location) + 1))

    # The SDKs also take their own response classes, which JSON never is.
    fitting = [error for error in errors if fits(error["loc"]) and error["type"] != "model_type"]
    if fitting:
        deepest = max(fitting, key=lambda error: len(error["loc"]))
        if deepest["type"] != "string_type" or isinstance(deepest["input"], int | float | None):
            return deepest
    return max(tags or errors, key=lambda error: (fits(error["loc"][:-2]), len(error["loc"])))


def path_in(value, error):
    """Leaves the names of union members out of an error's location."""
    path = []
    for step in error["loc"]:
        if isinstance(value, dict) and step in value or isinstance(value, list) and isinstance(step, int):
            path.append(step)
            value = value[step]
    return [*path, error["loc"][-1]] if error["type"] == "missing" else path


def mismatch(sdk_type, request, allow_unknown=False, optional=()):
    """Returns what is wrong, or None. `optional` names fields that the SDK requires and the service does not."""
    check = validator(sdk_type, "ignore" if allow_unknown else "forbid", frozenset(optional))
    # The base types leave `stream` to their subclasses.
    body = {name: value for name, value in request.items() if name != "stream" or not isinstance(value, bool)}
    try:
        check.validate_python(body, strict=True)
    except ValidationError as failure:
        error = most_telling(failure.errors(include_url=False, include_context=False))
        return Mismatch(path_in(body, error), error["type"], error["msg"])
    return None
