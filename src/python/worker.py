"""The Python side of hubrun's Python tools.

This process is the fork server. It imports the OpenAI Agents SDK once, and then forks a worker for each socket that
the hub sends it on stdin. A worker loads one file, and answers one request at a time. Each message is a line of JSON.
"""

from __future__ import annotations

import asyncio
import contextlib
import faulthandler
import functools
import gc
import importlib
import importlib.machinery
import importlib.util
import inspect
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents import FunctionTool, RunContextWrapper
    from agents.tool_context import ToolContext

Message = dict[str, Any]


class Refused(Exception):
    """A tool's `is_enabled` or one of its guardrails refused the call."""


class Sources:
    """Imports the hub's files as they were when the hub loaded them. On disk, one may since have broken or gone."""

    def __init__(self, texts: dict[str, str], folder: str) -> None:
        self.texts = texts
        self.folder = folder

    def install(self) -> None:
        # Patching the loader also covers a helper that a tool loads by its path.
        read_code = importlib.machinery.SourceFileLoader.get_code

        def get_code(loader: importlib.machinery.SourceFileLoader, name: str) -> CodeType | None:
            text = self.texts.get(os.path.normpath(loader.path))
            return read_code(loader, name) if text is None else compile(text, loader.path, "exec", dont_inherit=True)

        importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        # These come last, so that a tool in `github.py` can import the package `github`.
        sys.path.append(self.folder)
        sys.meta_path.append(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        for folder in path or [self.folder]:
            stem = os.path.join(folder, name.rpartition(".")[2])
            for file in (f"{stem}/__init__.py", f"{stem}.py"):
                if file in self.texts:
                    return importlib.util.spec_from_file_location(name, file)
        return None


class Worker:
    def __init__(self) -> None:
        self.root = os.environ["HUBRUN_HUB"]
        self.tools: dict[str, FunctionTool] = {}
        self.context: ToolContext[None] | None = None
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)

    def serve(self, connection: socket.socket) -> None:
        connection.sendall(b"%d\n" % os.getpid())
        for line in connection.makefile("rb"):
            try:
                response = self.handle(json.loads(line))
            except BaseException as error:  # noqa: BLE001 (a tool may call `sys.exit`)
                response = json.dumps({"failure": self.describe_failure(error)}).encode()
            connection.sendall(response + b"\n")

    def handle(self, request: Message) -> bytes:
        if request["method"] == "load":
            response = {"value": self.load(request)}
        else:
            response = self.loop.run_until_complete(self.run(request))
        from pydantic_core import to_json

        return to_json(response, inf_nan_mode="null", fallback=str)

    def load(self, request: Message) -> list[Message]:
        """Imports a file, and describes the tools that it has at module level."""
        self.raise_tool_errors()
        folder, file_name = os.path.split(request["path"])
        Sources(request["sources"], folder).install()
        package = add_package(os.path.basename(folder), [folder])
        shared = add_package("tools_local", [])
        shared.__path__.append(request["shared_folder"])

        name = f"{package.__name__}.{file_name.removesuffix('.py').replace('.', '_')}"
        loader = importlib.machinery.SourceFileLoader(name, request["path"])
        spec = importlib.util.spec_from_file_location(name, request["path"], loader=loader)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return self.collect_tools(module, request["other_tool_files"])

    def raise_tool_errors(self) -> None:
        """By default, the SDK turns an exception into a text result. The hub must see that the call failed."""
        try:
            import agents
        except ImportError:
            return  # The file's own import then fails, which gives the error a line.

        def on_error(context: RunContextWrapper[Any], error: Exception) -> str:
            if context is self.context:
                raise error
            return agents.default_tool_error_function(context, error)

        original = agents.function_tool
        replacement = functools.partial(original, failure_error_function=on_error)
        for name in ("agents", "agents.tool", "agents.decorators"):
            namespace = vars(sys.modules[name]) if name in sys.modules else {}
            namespace.update({key: replacement for key, value in namespace.items() if value is original})

    def collect_tools(self, module: ModuleType, other_tool_files: list[str]) -> list[Message]:
        from agents import FunctionTool

        # A tool that is imported from another file of tools belongs to that file, and has that file's guards.
        others = [other for other in list(sys.modules.values()) if file_of(other) in other_tool_files]
        seen = {id(value) for other in others for value in vars(other).values()}
        descriptions = []
        for attribute, tool in vars(module).items():
            if isinstance(tool, FunctionTool) and not attribute.startswith("_") and id(tool) not in seen:
                seen.add(id(tool))
                self.tools[attribute] = tool
                descriptions.append(describe_tool(attribute, tool))
        return descriptions

    async def run(self, request: Message) -> Message:
        from agents.tool_context import ToolContext

        tool = self.tools[request["attribute"]]
        arguments, call_id = request["arguments"], request["id"]
        self.context = ToolContext(None, tool_name=tool.name, tool_call_id=call_id, tool_arguments=arguments)
        if request["method"] == "needs_approval":
            assert callable(tool.needs_approval)
            return {"value": bool(await resolve(tool.needs_approval(self.context, json.loads(arguments), call_id)))}
        return to_response(await invoke(tool, self.context))

    def describe_failure(self, error: BaseException) -> Message:
        report = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        print(report, end="", file=sys.__stderr__)
        failure: Message = {"kind": "error", "message": f"{type(error).__name__}: {error}", "traceback": report}
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
            failure["message"] = f"{type(error).__name__}: {error.msg}"
        elif isinstance(error, ModuleNotFoundError):
            failure["missing_module"] = error.name
        elif isinstance(error, Refused):
            failure.update(kind="denied", message=str(error))
        for file, line in places:
            if file.startswith(self.root + "/") and "/site-packages/" not in file:
                failure.update(file=os.path.normpath(file), line=line)
        if "file" not in failure and type(error).__name__ == "ModelBehaviorError":
            failure.update(kind="invalid", message=describe_invalid_arguments(error))
        return {key: without_surrogates(value) for key, value in failure.items()}


def add_package(name: str, folders: list[str]) -> ModuleType:
    """Makes a folder importable. The hub's root is not on `sys.path`, since its `agents/` would hide the SDK."""
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    return sys.modules.setdefault(name, importlib.util.module_from_spec(spec))


def file_of(module: ModuleType) -> str | None:
    # A lazy module would import all of itself to answer `getattr`.
    file = inspect.getattr_static(module, "__file__", None)
    return os.path.normpath(file) if isinstance(file, str) else None


def without_surrogates(value: object) -> object:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def describe_tool(attribute: str, tool: FunctionTool) -> Message:
    # Older versions of the SDK lack some of these fields.
    needs_approval = getattr(tool, "needs_approval", False)
    return {
        "attribute": attribute,
        "name": tool.name,
        "description": tool.description,
        "schema": tool.params_json_schema,
        "timeout": getattr(tool, "timeout_seconds", None),
        "is_enabled": bool(tool.is_enabled),
        "needs_approval": bool(needs_approval),
        "has_approval_condition": callable(needs_approval),
    }


def describe_invalid_arguments(error: BaseException) -> str:
    from pydantic import ValidationError

    if not isinstance(error.__cause__, ValidationError):
        return str(error)
    problems = error.__cause__.errors()
    return "; ".join(f"`{'.'.join(map(str, problem['loc']))}`: {problem['msg']}" for problem in problems)


async def resolve(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def invoke(tool: FunctionTool, context: ToolContext[None]) -> object:
    """Calls a tool with the checks that the SDK's runner would make."""
    import agents

    if callable(tool.is_enabled) and not await resolve(tool.is_enabled(context, hub_agent())):
        raise Refused("its `is_enabled` returned False")
    for before in tool.tool_input_guardrails or []:
        check_guardrail(before.get_name(), await before.run(agents.ToolInputGuardrailData(context, hub_agent())))
    output = await tool.on_invoke_tool(context, context.tool_arguments)
    for after in tool.tool_output_guardrails or []:
        check_guardrail(after.get_name(), await after.run(agents.ToolOutputGuardrailData(context, hub_agent(), output)))
    return output


@functools.cache
def hub_agent() -> Any:
    from agents import Agent

    return Agent(name="hubrun")


def check_guardrail(name: str, verdict: Any) -> None:
    if verdict.behavior["type"] != "allow":
        raise Refused(verdict.behavior.get("message") or f"its guardrail `{name}` refused the call")


def to_response(output: object) -> Message:
    items = output if isinstance(output, (list, tuple)) else [output]
    blocks = [to_content_block(item) for item in items]
    return {"content": blocks} if blocks and all(blocks) else {"value": output}


def to_content_block(item: Any) -> Message | None:
    """Converts one of the SDK's rich outputs into MCP's. Returns None for any other value."""
    kind = type(item).__name__
    if kind == "ToolOutputText":
        return {"type": "text", "text": item.text}
    if kind == "ToolOutputImage":
        location, name = item.image_url or "", item.file_id or "image"
    elif kind == "ToolOutputFileContent":
        location, name = item.file_data or item.file_url or "", item.filename or item.file_id or "file"
    else:
        return None
    if not location:
        return {"type": "text", "text": name}
    header, _, data = location.rpartition(";base64,")
    if "://" in data:
        return {"type": "resource_link", "uri": location, "name": name}
    mime_type = header.removeprefix("data:") or "application/octet-stream"
    if kind == "ToolOutputImage":
        return {"type": "image", "data": data, "mimeType": mime_type}
    return {"type": "resource", "resource": {"uri": f"file:///{name}", "mimeType": mime_type, "blob": data}}


def kill_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def run_worker(descriptor: int) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # With a group of its own, a tool that signals its group reaches no other worker.
        os.setsid()
        os.set_inheritable(descriptor, False)
        Worker().serve(socket.socket(fileno=descriptor))
    finally:
        os._exit(0)


def main() -> None:
    del sys.path[0]  # This file's folder is also the tools' temporary folder.
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable()
    with contextlib.suppress(Exception):  # Each worker tries again, and reports the error.
        importlib.import_module("agents")
    gc.freeze()  # The workers then share these pages.

    workers: set[int] = set()

    def reap(*_: object) -> None:
        with contextlib.suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                workers.discard(pid)
                kill_group(pid)

    signal.signal(signal.SIGCHLD, reap)
    try:
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            pid = os.fork()
            if pid == 0:
                control.close()
                run_worker(descriptors[0])
            workers.add(pid)
            os.close(descriptors[0])
    finally:
        for pid in list(workers):
            kill_group(pid)
        os._exit(0)


if __name__ == "__main__":
    main()
