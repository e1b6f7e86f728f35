"""What a language model reads: the prompt, and records as lines of text."""

from collections.abc import Iterable

from orzoo.dispatch.sim import scoring
from orzoo.dispatch.task import DAY_BEGINS, VEHICLE_TYPES
from orzoo.dispatch.tools.report import JsonObject, Report
from orzoo.utils.text import printable

_SHOWN = 5  # requests in the prompt


def as_text(lines: Iterable[str]) -> str:
    """A name from a task can neither begin a line of its own nor act in a terminal."""
    return "\n".join(map(printable, lines))


def moment(minute: int) -> str:
    hours, minutes = divmod(DAY_BEGINS + minute, 60)
    return f"minute {minute} ({hours:02}:{minutes:02})"


def request_line(request: JsonObject) -> str:
    def end(name: str) -> str:
        window = f"{request[f'earliest_{name}']}-{request[f'latest_{name}']}"
        return f"node {request[f'{name}_node_idx']} ({request[f'{name}_name']}) in {window}"

    notes = (
        (request["wheelchairs"], "wheelchairs {}"),
        (request["priority"], "priority {}"),
        (request["stranded_by"], "stranded by {}"),
        (request["deferred_until"], "deferred until {}"),
        (request["expired"], "EXPIRED"),
    )
    return (
        f"{request['id']}: {request['kind']}, pickup {end('pickup')}, drop-off {end('dropoff')}, "
        f"{request['service_time']} min a stop, seats {request['passengers']}"
    ) + "".join(f", {note.format(value)}" for value, note in notes if value)


def stop_line(stop: JsonObject) -> str:
    what = " ".join(filter(None, (stop["kind"], stop["request_id"])))
    ends = "called off" if stop["eta"] is None else f"ETA {stop['eta']:.1f}"
    return f"{what} at node {stop['node']}, leave {stop['leave']:.1f}, {ends}"


def vehicle_line(vehicle: JsonObject) -> str:
    return (
        f"{vehicle['id']}: {vehicle['type']}, {vehicle['status']}, "
        f"seats {vehicle['seats_used']}/{vehicle['capacity_seats']}, "
        f"wheelchairs {vehicle['wheelchairs_used']}/{vehicle['capacity_wheelchair']}, "
        f"speed {vehicle['speed_factor']:.2f}, "
        f"shift {vehicle['shift_start']}-{vehicle['shift_end']}"
    )


def vehicle_lines(vehicle: JsonObject) -> list[str]:
    leg = vehicle["under_way"]
    lines = [f"under way, fixed: {stop_line(leg)}" if leg else f"at node {vehicle['node']}"]
    lines += [f"{key}: {', '.join(vehicle[key])}" for key in ("aboard", "stranded") if vehicle[key]]
    lines += [f"[{place}] {stop_line(stop)}" for place, stop in enumerate(vehicle["route"])]
    return [vehicle_line(vehicle), *(f"  {line}" for line in lines)]


def result(metrics: JsonObject, reference_km: float) -> str:
    return (
        "Served {served} of {requests} in {km:.1f} km (the reference drives {reference:.1f}), "
        "with {calls} calls. Final reward: {terminal_reward:.3f}."
    ).format(**metrics, reference=reference_km)


def prompt(report: Report, budget: int, slowdowns: list[str]) -> str:
    task, pending = report.task, report.having("pending")
    spares = (
        f"{name} ({kind.capacity_seats} seats, {kind.capacity_wheelchair} for wheelchairs)"
        for name, kind in VEHICLE_TYPES.items()
    )
    paragraphs = (
        f"You dispatch a fleet in London on {task.episode_date or 'one day'}. It is {moment(0)}, "
        f"and the day ends at {moment(task.horizon_minutes)}. All times are such minutes.",
        "Serve as many requests as you can, on time, in the fewest kilometres. "
        f"There are {len(task.requests)} today: {len(pending)} now, "
        f"and {len(report.having('unreleased'))} that come later. "
        "Weather and traffic slow travel, and vehicles may break down or lose seats.",
        f"Places are the nodes 0 to {len(task.nodes) - 1}. Vehicles start at the depot, "
        f"node {task.depot} ({task.nodes[task.depot].name}), and must be back by the end of their "
        "shift. They drive their routes and go home by themselves. They leave just in time for a "
        "window; from then on that stop is fixed, and no longer counts as a position in the route.",
        *(vehicle_line(report.vehicle(vehicle)) for vehicle in report.fleet),
        f"You may add one vehicle: {', '.join(spares)}.",
        "Pending now:" if len(pending) <= _SHOWN else f"The first {_SHOWN} pending requests:",
        *(request_line(report.request(request)) for request in pending[:_SHOWN]),
        *slowdowns,
        "Work in a loop: inspect (list_pending_requests, get_state), assign, "
        f"tick({task.tick_minutes}) or longer, and react to what the tick reports. "
        "submit_plan runs the rest of the day without you, so requests that come later are lost.",
        f"Every call costs {-scoring.CALL}, and a refused one {-scoring.REFUSAL} more. After "
        f"{budget} calls the day runs to its end. A delivery earns {scoring.DELIVERY} times its "
        "priority, or half of that if late. Most of the score comes at the end, from the share "
        "of requests served, with bonuses for few kilometres and few calls.",
    )
    return as_text(paragraphs)
