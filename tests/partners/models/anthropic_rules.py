"""What Anthropic's Messages API refuses. A rule without a source is reported."""

import itertools
import re

from anthropic.types import message_create_params
from anthropic.types.beta import message_create_params as beta_params

from . import images
from .sdk_types import mismatch
from .service import Error

# The SDK has dropped these, and only older models still take them.
SAMPLING = {"temperature", "top_p", "top_k"}
UP_TO_4_5 = re.compile(r"claude-(3|\w+-4-([015]|20))")
UP_TO_4_6 = re.compile(r"claude-(3|\w+-4-([0156]|20))")


def refuse_if(condition, message):
    if condition:
        raise Error(400, message)


def check_pattern(value, pattern, path, subject="String"):
    refuse_if(not re.fullmatch(pattern, value), f"{path}: {subject} should match pattern '{pattern}'")


def blocks_of(content):
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def prompt_blocks(request):
    """Yields the path and the value of each block, in the order in which the model reads them."""
    for name in ["tools", "system"]:
        yield from ((f"{name}.{index}", block) for index, block in enumerate(blocks_of(request.get(name))))
    for at, message in enumerate(request["messages"]):
        for index, block in enumerate(blocks_of(message["content"])):
            yield f"messages.{at}.content.{index}", block


def check(request):
    # Anthropic's "Vision".
    if len(request.body) > 32 * 2**20:
        raise Error(413, "Request exceeds the maximum size")
    is_beta = "anthropic-beta" in request.headers
    sdk_type = (beta_params if is_beta else message_create_params).MessageCreateParamsBase
    if found := mismatch(sdk_type, {name: request[name] for name in request.keys() - SAMPLING}, allow_unknown=is_beta):
        raise Error(400, f"{'.'.join(map(str, found.path))}: {found.message}")
    refuse_if(not request["messages"], "messages: at least one message is required")
    check_model(request)
    check_tools(request.get("tools", []))
    check_content(request)
    check_pairing(request["messages"])
    check_cache(request)


def check_model(request):
    """Anthropic's "Errors" and "Troubleshooting thinking"."""
    model, thinking = request["model"], request.get("thinking", {})
    if not UP_TO_4_6.match(model):
        for name in SAMPLING & request.keys():
            raise Error(400, f"`{name}` is deprecated for this model.")
        refuse_if(thinking.get("type") == "enabled", '"thinking.type.enabled" is not supported for this model.')
    if UP_TO_4_5.match(model):
        refuse_if(thinking.get("type") == "adaptive", "adaptive thinking is not supported on this model")
    elif request["messages"][-1]["role"] == "assistant":
        advice = "The conversation must end with a user message."
        raise Error(400, f"This model does not support assistant message prefill. {advice}")
    if thinking.get("type") == "enabled":
        budget = thinking["budget_tokens"]
        refuse_if(budget < 1024, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
        refuse_if(budget >= request["max_tokens"], "`max_tokens` must be greater than `thinking.budget_tokens`.")
    can_bind = "thinking-binding-controls" in request.headers.get("anthropic-beta", "")
    refuse_if("block_binding" in thinking and not can_bind, "thinking.block_binding: Extra inputs are not permitted")


def check_tools(tools):
    names = [tool["name"] for tool in tools if "name" in tool]
    refuse_if(len(set(names)) < len(names), "tools: Tool names must be unique.")
    for index, tool in enumerate(tools):
        if "input_schema" not in tool:
            continue
        path, schema = f"tools.{index}.custom", tool["input_schema"]
        check_pattern(tool["name"], "^[a-zA-Z0-9_-]{1,128}$", f"{path}.name")
        # The SDK's InputSchemaTyped.
        refuse_if(schema.get("type") != "object", f"{path}.input_schema.type: Input should be 'object'")
        rule = "input_schema does not support oneOf, allOf, or anyOf at the top level"
        refuse_if(schema.keys() & {"oneOf", "allOf", "anyOf"}, f"{path}.input_schema: {rule}")
        for name in schema.get("properties") or {}:
            check_pattern(name, "^[a-zA-Z0-9_.-]{1,64}$", f"{path}.input_schema.properties", "Property keys")


def check_content(request):
    for index, message in enumerate(request["messages"]):
        may_be_empty = message["role"] == "assistant" and index == len(request["messages"]) - 1
        blocks = blocks_of(message["content"])
        rule = "all messages must have non-empty content except for the optional final assistant message"
        refuse_if(not blocks and not may_be_empty and message["role"] != "system", f"messages.{index}: {rule}")
        rule = "The final block in an assistant message cannot be `thinking`."
        refuse_if(blocks and blocks[-1]["type"] == "thinking", f"messages.{index}: {rule}")

    blocks = []
    for path, block in prompt_blocks(request):
        blocks.append((path, block))
        if block.get("type") == "tool_result":
            # A result that is a plain string may be blank.
            inner = block["content"] if isinstance(block.get("content"), list) else []
            blocks += [(f"{path}.content.{index}", one) for index, one in enumerate(inner)]
            if block.get("is_error"):
                when = "if `is_error` is true"
                refuse_if(not block.get("content"), f"{path}.tool_result: content cannot be empty {when}")
                is_mixed = any(one["type"] != "text" for one in inner)
                refuse_if(is_mixed, f"{path}.tool_result: all content must be type `text` {when}")
    for path, block in blocks:
        if block.get("type") == "text":
            rule = "contain non-whitespace text" if block["text"] else "be non-empty"
            refuse_if(not block["text"].strip(), f"{path.split('.')[0]}: text content blocks must {rule}")
    check_images({path: block["source"] for path, block in blocks if block.get("type") == "image"})


def check_images(sources):
    """The counts and sides are in Anthropic's "Vision", and the error's details in the SDK."""
    refuse_if(len(sources) > 100, f"too many images and documents: {len(sources)} + 0 > 100")
    limit, case = (2000, " for many-image requests") if len(sources) > 20 else (8000, "")
    too_large = []
    for path, source in sources.items():
        if source["type"] != "base64":
            continue
        where, length = f"{path}.image.source.base64", len(source["data"])
        refuse_if(length > 10 * 2**20, f"{where}: image exceeds 10 MB maximum: {length} bytes > {10 * 2**20} bytes")
        media_type, side = images.inspect(source["data"])
        refuse_if(not media_type, "Could not process image")
        claim = f"The image was specified using the {source['media_type']} media type"
        truth = f"the image appears to be a {media_type} image"
        refuse_if(media_type != source["media_type"], f"{where}: {claim}, but {truth}")
        too_large += [path] if side > limit else []
    if too_large:
        details = {"error_code": "image_dimensions_too_large", "max_side_length_pixels": limit, "paths": too_large}
        rule = f"At least one of the image dimensions exceed max allowed size{case}: {limit} pixels"
        message = f"{too_large[0]}.image.source.base64.data: {rule}"
        raise Error(400, message, extra={"details": details})


def check_pairing(messages):
    """Messages of the same role count as one, says the SDK. A turn's results must come before its other blocks."""
    seen, waiting, asked_at = set(), [], 0
    for at, message in enumerate([*messages, {"role": "end", "content": "."}]):
        for index, block in enumerate(blocks_of(message["content"])):
            path = f"messages.{at}.content.{index}"
            if block["type"] == "tool_result":
                name = block["tool_use_id"]
                found = f"unexpected `tool_use_id` found in `tool_result` blocks: {name}."
                rule = "Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
                refuse_if(name not in waiting or message["role"] != "user", f"{path}: {found} {rule}")
                waiting.remove(name)
            elif waiting and any(one["role"] != "assistant" for one in [*messages[asked_at:at], message]):
                found = f"ids were found without `tool_result` blocks immediately after: {', '.join(waiting)}."
                rule = "Each `tool_use` block must have a corresponding `tool_result` block in the next message."
                raise Error(400, f"messages.{asked_at}: `tool_use` {found} {rule}")
            elif block["type"] == "tool_use":
                check_pattern(block["id"], "^[a-zA-Z0-9_-]+$", f"{path}.tool_use.id")
                refuse_if(block["id"] in seen, f"{path}: `tool_use` ids must be unique")
                seen.add(block["id"])
                waiting.append(block["id"])
                asked_at = at


def check_cache(request):
    """Anthropic's "Prompt caching": the marker at the top level is one of the four."""
    blocks = [*prompt_blocks(request), ("request", request)]
    ttls = [(path, block["cache_control"].get("ttl", "5m")) for path, block in blocks if block.get("cache_control")]
    refuse_if(len(ttls) > 4, f"A maximum of 4 blocks with cache_control may be provided. Found {len(ttls)}.")
    for (_, before), (path, after) in itertools.pairwise(ttls):
        rule = "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block."
        refuse_if((before, after) == ("5m", "1h"), f"{path}.cache_control.ttl: {rule}")
