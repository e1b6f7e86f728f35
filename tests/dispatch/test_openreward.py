"""`orzoo serve openreward`, through the package's own client."""

import asyncio
import dataclasses
import os
import time
from contextlib import AsyncExitStack
from unittest import mock

import pytest
import requests

from orzoo.dispatch import Episode, load_tasks
from orzoo.dispatch.tools.episode import tool_schemas
from tests.dispatch.test_serving import MISTAKES, disclosed, fifty_days, hardest, oversized, server

openreward = pytest.importorskip("openreward", reason="the extra `openreward` is not installed")
errors = pytest.importorskip("openreward.api.errors")
Refused = pytest.importorskip("aiohttp").ClientResponseError


@pytest.fixture(scope="module")
def url():
    with server("openreward", "--max-episodes", "50") as address:
        yield address


def talk(url, conversation):
    async def run():
        async with openreward.AsyncOpenReward().environments as environments:
            return await conversation(environments.get("londondispatch"))

    local = {
        "OPENREWARD_DISABLE_UPDATE_CHECK": "1",
        "OPENREWARD_API_KEY": "",
        "OPENREWARD_API_URL": url,
        "OPENREWARD_SESSION_URL": url,
    }
    with mock.patch.dict(os.environ, local):
        return asyncio.run(run())


def as_reply(output):
    return output.blocks[0].text, output.metadata, output.reward, output.finished


async def refusal(session):
    with pytest.raises(Refused) as caught:
        await session.__aenter__()
    return caught.value.status, caught.value.message


def test_fifty_episodes_at_once_go_as_in_process_and_fill_the_server(url):
    days = fifty_days()

    async def play(session, calls):
        return [as_reply(await session.call_tool(*call)) for call in calls]

    async def conversation(env):
        splits = await env.list_splits()
        listed = {one.task_spec["id"]: one for s in splits for one in await env.list_tasks(s)}
        async with AsyncExitStack() as stack:
            opening = (stack.enter_async_context(env.session(listed[t.id])) for t, _, _ in days)
            sessions = await asyncio.gather(*opening)
            status, message = await refusal(env.session(split="test", index=0))
            assert status == 503
            assert "full" in message
            return await asyncio.gather(*map(play, sessions, (calls for _, calls, _ in days)))

    assert talk(url, conversation) == [replies for _, _, replies in days]


def test_leaving_a_session_frees_its_place(url):
    async def conversation(env):
        prompts = set()
        for _ in range(51):
            async with env.session(split="tutorial", index=1) as session:
                prompts.add((await session.get_prompt())[0].text)
        return prompts

    assert talk(url, conversation) == {Episode(load_tasks("tutorial")[1]).prompt}


def test_the_tools_are_the_fourteen(url):
    async def conversation(env):
        assert [dataclasses.asdict(tool) for tool in await env.list_tools()] == tool_schemas()
        async with env.session(split="test", index=0) as session:
            return await session.list_tools(format="openai")

    assert [tool["name"] for tool in talk(url, conversation)] == [t["name"] for t in tool_schemas()]


def test_mistakes_are_charged_as_in_process_and_the_end_is_final(url):
    calls = [*MISTAKES, ("submit_plan", {})]
    episode = Episode(load_tasks("train")[3])
    expected = [episode.call(*call) for call in calls]
    assert all(reply.reward < 0 for reply in expected)

    async def conversation(env):
        async with env.session(split="train", index=3) as session:
            replies = [as_reply(await session.call_tool(*call)) for call in calls]
            with pytest.raises(errors.ToolCallError) as caught:
                await session.call_tool("submit_plan", {})
        assert caught.value.reason == "episode_finished"
        return replies

    assert talk(url, conversation) == [(r.text, r.data, r.reward, r.finished) for r in expected]


def test_calls_sent_together_run_one_after_another(url):
    episode = Episode(hardest())
    expected = [episode.call("tick", {"minutes": 20}).text for _ in range(12)]

    async def conversation(env):
        async with env.session(split="test", index=load_tasks("test").index(hardest())) as session:
            return await asyncio.gather(
                *(session.call_tool("tick", {"minutes": 20}) for _ in expected)
            )

    assert sorted(output.blocks[0].text for output in talk(url, conversation)) == sorted(expected)


def test_nothing_of_the_future_is_handed_out_or_taken_in(url):
    tasks, task = load_tasks("test"), hardest()
    public = [{"id": one.id, "split": "test", "difficulty": one.difficulty} for one in tasks]

    async def conversation(env):
        for listed in (await env.list_tasks("test"), await env.get_task_range("test")):
            assert [one.task_spec for one in listed] == public
        named = await env.get_task("test", tasks.index(task))
        assert named.task_spec == public[tasks.index(task)]
        async with env.session(dataclasses.replace(named, task_spec={"id": task.id})) as session:
            assert (await session.get_prompt())[0].text == Episode(task).prompt
            seen = [await session.call_tool(one) for one in ("get_state", "list_pending_requests")]
            assert disclosed(task, repr([await session.get_messages(), *seen])) == []
        own = load_tasks()[0].replace(or_tools_baseline_cost=1e6).model_dump(mode="json")
        for spec in (own, {"id": task.id, "split": "train"}, {"id": "nothing"}, {"id": []}, {}):
            status, _ = await refusal(env.session(dataclasses.replace(named, task_spec=spec)))
            assert status == 400

    talk(url, conversation)


def test_oversized_misaddressed_and_tool_adding_requests_are_refused(url):
    def create(headers=None, **body):
        headers = {"X-Session-ID": "test"} | (headers or {})
        return requests.post(f"{url}/create", headers=headers, timeout=60, **body)

    first = {"split": "test", "index": 0}
    for route in ("create", "create_session", "ping", "londondispatch/call"):
        assert oversized(f"{url}/{route}") == [413, 413]
    assert create({"Host": "elsewhere.invalid"}, json=first).text == "Invalid host header"
    assert "offers no toolsets" in create(json=first | {"toolset_name": "web"}).text
    assert (create(json=[1]).status_code, create(data="{").status_code) == (422, 422)
    for wild in ("NaN", "1e999", '"\\ud800"', "[" * 300 + "]" * 300):
        answer = create({"Content-Type": "application/json"}, data=f'{{"index": {wild}}}')
        assert (answer.status_code, answer.json()["detail"][0]["loc"]) == (422, ["body", "index"])


def test_an_idle_episode_expires_and_frees_its_place():
    async def conversation(env):
        assert await env.list_splits() == ["tutorial"]
        async with env.session(split="tutorial", index=0) as idle:
            time.sleep(1.1)
            async with env.session(split="tutorial", index=0):
                with pytest.raises(errors.ToolCallError, match="no such episode"):
                    await idle.call_tool("get_state")

    limits = "--max-episodes", "1", "--idle-seconds", "1"
    with server("openreward", "--split", "tutorial", *limits) as address:
        talk(address, conversation)
