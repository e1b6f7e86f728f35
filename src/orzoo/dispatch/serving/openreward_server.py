"""The tools as an OpenReward environment."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from openreward import environments as ors
from openreward.environments.server import extract_sid
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orzoo.dispatch import Task, loading
from orzoo.dispatch.serving.listening import MOST_BYTES, listen
from orzoo.dispatch.serving.pool import Full, Gone, Pool
from orzoo.dispatch.tools.episode import tool_schemas
from orzoo.utils.errors import InputError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class _Output(ors.RunToolOutput):
    """A long reply travels in pieces, and the client strips the white space that begins one."""

    def model_dump_json(self, **options: Any) -> str:
        compact = super().model_dump_json(**options)  # has white space only inside strings
        return re.sub(r"\s", lambda space: f"\\u{ord(space[0]):04x}", compact)


def serve(tasks: Sequence[Task], pool: Pool, host: str, port: int) -> None:
    # Not `Server.run`, which checks for updates and may export metrics.
    app = ors.Server([_environment(tasks, pool)], return_errors="none").app
    app.dependency_overrides[extract_sid] = _without_toolsets
    app.exception_handler(RequestValidationError)(_malformed)
    if host in _LOOPBACK:  # else a web page could reach the server by DNS rebinding
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[*_LOOPBACK, "[::1]"])
    listen(RequestBodyLimitMiddleware(_body_first(app), MOST_BYTES), host, port)


def _body_first(app: ASGIApp) -> ASGIApp:
    """A request reaches the library only whole. It would take one that is too large for a crash."""

    async def read_and_pass(scope: Scope, receive: Receive, send: Send) -> None:
        held: list[Message] = []

        async def receive_again() -> Message:
            return held.pop() if held else await receive()

        if scope["type"] == "http":
            try:
                held.append({"type": "http.request", "body": await Request(scope, receive).body()})
            except ClientDisconnect:
                return
        await app(scope, receive_again, send)

    return read_and_pass


def _environment(tasks: Sequence[Task], pool: Pool) -> type[ors.Environment]:
    tools = ors.ListToolsOutput(tools=[ors.ToolSpec(**tool) for tool in tool_schemas()])

    class LondonDispatch(ors.Environment):
        def __init__(self, task_spec: Mapping[str, Any], secrets: Mapping[str, str]) -> None:
            super().__init__(task_spec)
            try:
                self._id, self._prompt = pool.start(_chosen(tasks, task_spec))
            except InputError as error:
                raise HTTPException(503 if isinstance(error, Full) else 400, str(error)) from None

        @classmethod
        def list_splits(cls) -> list[str]:
            return loading.splits(tasks)

        @classmethod
        def list_tasks(cls, split: str) -> list[dict[str, Any]]:
            return [loading.summary(task) for task in loading.in_split(tasks, split)]

        @classmethod
        def list_tools(cls) -> ors.ListToolsOutput:
            return tools

        def get_prompt(self) -> list[ors.TextBlock]:
            return [ors.TextBlock(text=self._prompt)]

        def teardown(self) -> None:
            pool.drop(self._id)

        # In place of @tool methods, around which unknown tools and bad arguments go uncharged.
        async def _call_tool(self, name: str, input: Mapping[str, Any]) -> ors.RunToolOutput:
            if self._episode_finished:
                return self._episode_finished_error(name)
            try:
                reply = pool.call(self._id, name, input)
            except Gone as error:
                return ors.RunToolOutput(
                    ors.RunToolError(error=str(error), reason="episode_finished")
                )
            self._episode_finished: bool = reply.finished
            output = ors.ToolOutput(
                blocks=[ors.TextBlock(text=reply.text)],
                metadata=reply.data,
                reward=reply.reward,
                finished=reply.finished,
            )
            return _Output(ors.RunToolSuccess(output=output))

    return LondonDispatch


def _chosen(tasks: Sequence[Task], spec: Mapping[str, Any]) -> Task:
    """A client's own record is refused, not ignored, lest it think that it plays that."""
    task = loading.by_id(tasks, spec.get("id"))
    if not spec.items() <= loading.summary(task).items():
        raise InputError("task_spec must be as listed, or only its id: the server holds the tasks")
    return task


async def _malformed(_: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the input, and fails with 500 on NaN or a lone surrogate."""
    causes = [{key: one[key] for key in ("type", "loc", "msg")} for one in error.errors()]
    return JSONResponse({"detail": causes}, 422)


async def _without_toolsets(request: Request) -> str:
    """The library would let a client add its toolsets, two of which fetch from the web."""
    if request.url.path == "/create":
        try:
            asked = (await request.json()).get("toolset_name")
        except (ValueError, AttributeError):
            asked = None  # no JSON object, which the route refuses
        if asked is not None:
            raise HTTPException(400, "this server offers no toolsets")
    return await extract_sid(request)
