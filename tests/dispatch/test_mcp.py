"""`orzoo serve mcp`, through the protocol's own client."""

import asyncio
import json
import socket
import subprocess
import sys
import time

import pytest
import requests

from orzoo.cli import main
from orzoo.dispatch import Episode, load_tasks, write_tasks
from orzoo.dispatch.tools.episode import tool_schemas
from tests.dispatch.test_serving import (
    MISTAKES,
    WATCHED,
    disclosed,
    fifty_days,
    hardest,
    oversized,
    played,
    server,
)

mcp = pytest.importorskip("mcp", reason="the extra `mcp` is not installed")


@pytest.fixture(scope="module")
def url():
    with server("mcp", "--http", "--max-episodes", "50") as address:
        yield address


def talk(target, conversation, **options):
    async def run():
        async with mcp.Client(target, **options) as client:
            return await conversation(client)

    return asyncio.run(run())


def as_reply(result):
    reward, finished = result.meta["orzoo/reward"], result.meta["orzoo/finished"]
    assert result.is_error == ("error" in result.meta["orzoo/data"])
    assert result.structured_content is None  # some hosts would show it in place of the text
    return result.content[0].text, result.meta["orzoo/data"], reward, finished


async def start(client, **task):
    """The new episode's id, as the arguments that name it."""
    result = await client.call_tool("start_episode", task)
    assert not result.is_error, result.content
    return {"episode_id": result.structured_content["episode_id"]}


async def refusal(client, name, arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    assert "orzoo/reward" not in (result.meta or {})
    return result.content[0].text


async def tools_of(client):
    fields = {"name", "description", "input_schema"}
    return [tool.model_dump(include=fields) for tool in (await client.list_tools()).tools]


def test_stdio_is_one_episode_with_the_fourteen_tools_and_a_free_briefing():
    task = load_tasks("test")[2]
    calls, replies = played(task, 0)
    arguments = ["-c", WATCHED, "serve", "mcp", "--split", "test", "--task", "2"]

    async def conversation(client):
        briefing, *tools = await tools_of(client)
        for text in (client.instructions, *(tool["description"] for tool in tools)):
            assert briefing["name"] in text
            assert len(text) < 2048  # where some hosts cut it
        assert [t["input_schema"] for t in tools] == [t["input_schema"] for t in tool_schemas()]
        result = await client.call_tool("get_briefing")
        assert (result.content[0].text, result.structured_content) == (Episode(task).prompt, None)
        return [as_reply(await client.call_tool(*call)) for call in calls]

    process = mcp.StdioServerParameters(command=sys.executable, args=arguments)
    assert talk(process, conversation) == replies


def test_stdout_holds_only_the_protocol_and_a_huge_line_is_refused_uncharged(tmp_path):
    task = hardest().replace(id="mine")
    write_tasks(tmp_path / "own.jsonl", [task, load_tasks()[0]])
    client = {"name": "test", "version": "0"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    long, huge = ({"name": "cancel", "arguments": {"request_id": "x" * n}} for n in (65_000, 10**6))
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": long},
        {"id": 3, "method": "tools/call", "params": huge},
        {"method": "tools/call", "params": huge, "id": 4},
        {"id": 5, "method": "tools/call", "params": {"name": "submit_plan"}},
    ]
    command = [sys.executable, "-c", WATCHED, "serve", "mcp", "--tasks", "own.jsonl", "--task=mine"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    answers = []
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)
            if "id" in message:
                answers.append(json.loads(process.stdout.readline()))
        rest, errors = process.communicate()
    assert (rest, process.returncode) == ("", 0)
    assert "REACHED OUT" not in errors
    assert [answer["id"] for answer in answers] == [1, 2, 3, None, 5]
    for answer in answers[2:4]:
        assert answer["error"]["message"] == "the request is over the limit of 65,536 bytes"
    results = [answer["result"] for answer in answers if "result" in answer]
    assert results[1]["isError"]
    assert len(json.dumps(results[1])) < 2000
    assert results[2]["_meta"]["orzoo/finished"]
    assert results[2]["_meta"]["orzoo/data"]["metrics"]["calls"] == 2


def test_fifty_episodes_at_once_go_as_in_process_and_fill_the_server(url):
    days = fifty_days()

    async def conversation(client):
        async def play(key, calls):
            return [as_reply(await client.call_tool(name, key | given)) for name, given in calls]

        keys = await asyncio.gather(*(start(client, task_id=task.id) for task, _, _ in days))
        assert "full" in await refusal(client, "start_episode", {"split": "test", "index": 0})
        return await asyncio.gather(*map(play, keys, (calls for _, calls, _ in days)))

    assert talk(url, conversation) == [replies for _, _, replies in days]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_mistakes_are_charged_as_in_process(url, mode):
    calls = [*MISTAKES, ("submit_plan", {}), ("get_state", {})]
    episode = Episode(load_tasks("train")[3])
    expected = [episode.call(*call) for call in calls]
    assert all(reply.reward < 0 for reply in expected[: len(MISTAKES)])

    async def conversation(client):
        key = await start(client, split="train", index="3")
        return [as_reply(await client.call_tool(name, key | given)) for name, given in calls]

    replies = talk(url, conversation, mode=mode)
    assert replies == [(one.text, one.data, one.reward, one.finished) for one in expected]


def test_http_adds_two_tools_and_an_argument(url):
    listing, starting, *rest = talk(url, tools_of)
    assert (listing["name"], starting["name"]) == ("list_tasks", "start_episode")
    for tool in (listing, starting, *rest):
        assert all(one["description"] for one in tool["input_schema"]["properties"].values())
    for served, plain in zip(rest, tool_schemas(), strict=True):
        for part in ("properties", "required"):
            expected = ["episode_id", *plain["input_schema"].get(part, [])]
            assert list(served["input_schema"][part]) == expected


def test_nothing_of_the_future_is_handed_out_or_taken_in(url):
    task = hardest()

    async def conversation(client):
        listed = await client.call_tool("list_tasks", {"split": "test"})
        assert listed.structured_content["tasks"] == [
            {"id": one.id, "split": "test", "difficulty": one.difficulty}
            for one in load_tasks("test")
        ]
        started = await client.call_tool("start_episode", {"task_id": task.id})
        key = {"episode_id": started.structured_content["episode_id"]}
        assert started.structured_content == key | {"prompt": Episode(task).prompt}
        seen = [await client.call_tool(one, key) for one in ("get_state", "list_pending_requests")]
        assert disclosed(task, repr([listed, started, *seen])) == []
        await client.call_tool("submit_plan", key)
        assert "either" in await refusal(client, "start_episode", {"task_id": task.id, "nodes": []})

    talk(url, conversation)


def test_what_names_no_task_or_episode_is_refused(url):
    async def conversation(client):
        for name, arguments, cause in [
            ("start_episode", {}, "either task_id"),
            ("start_episode", {"task_id": ["x"]}, "unknown task"),
            ("start_episode", {"split": "test", "index": 25}, "0 to 24"),
            ("start_episode", {"split": "test", "index": -1}, "an integer"),
            ("list_tasks", {"split": {}}, "unknown split"),
            ("get_state", {}, "start_episode gives one"),
            ("get_state", {"episode_id": "0" * 32}, "no such episode"),
        ]:
            assert cause in await refusal(client, name, arguments)

    talk(url, conversation)


def test_oversized_and_misaddressed_requests_are_refused(url):
    assert oversized(url) == [413, 413]
    foreign = {"Host": "elsewhere.invalid"}
    assert requests.post(url, json={}, headers=foreign, timeout=60).status_code == 421


def test_an_idle_episode_expires_and_frees_its_place():
    async def conversation(client):
        assert "unknown split" in await refusal(client, "list_tasks", {"split": "test"})
        await start(client, split="tutorial", index=0)
        time.sleep(1.1)
        key = await start(client, split="tutorial", index=0)
        time.sleep(1.1)
        assert "no such episode" in await refusal(client, "get_state", key)

    limits = "--max-episodes", "1", "--idle-seconds", "1"
    with server("mcp", "--http", "--split", "tutorial", *limits) as address:
        talk(address, conversation)


def test_a_taken_port_is_refused_in_one_line(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "mcp", "--http", "--port", str(port)]) == 2
    assert capsys.readouterr().err.startswith(f"orzoo: cannot listen on 127.0.0.1:{port}: ")
