"""Tool calls of a plain dispatcher on the hardest task, beside a peer as in `dispatch.py`.

It looks, tries to append each pending request to each route, and ticks.
"""

from _sides import Play, Side

BATCHES = (1,)


def tools(size: int) -> Play:
    from orzoo.dispatch import Episode, load_tasks

    task = max(load_tasks(), key=lambda task: task.difficulty)

    def play() -> int:
        episode, tried = Episode(task), set()
        while not episode.finished:
            for request in episode.call("list_pending_requests").data.get("requests", []):
                if request["id"] in tried:
                    continue
                tried.add(request["id"])
                for vehicle in episode.call("get_state").data.get("vehicles", []):
                    stops = len(vehicle["route"])
                    ids = {"request_id": request["id"], "vehicle_id": vehicle["id"]}
                    places = {"pickup_position": stops, "dropoff_position": stops + 1}
                    if "error" not in episode.call("assign", ids | places).data:
                        break
            episode.call("tick", {"minutes": 15})
        return episode.metrics()["calls"]

    return play


SIDES = {"peer": Side(tools), "tools": Side(tools, "peer")}
