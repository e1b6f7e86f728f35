"""Draw the traffic, disruptions, breakdowns and capacity drops of tasks anew."""

import random

from _pipeline import Parser, run

from orzoo.dispatch import load_tasks, write_tasks
from orzoo.dispatch.pipeline.events import with_events
from orzoo.utils.files import guarding


def main() -> None:
    parser = Parser(__doc__)
    parser.add_tasks()
    parser.add_argument("--seed", type=int, default=0, help="with a task's id, fixes its draw (0)")
    parser.add_file("--out", "data/tasks-events.jsonl", "the tasks, as .jsonl or .parquet")
    args = parser.parse_args()
    with guarding(args.out):
        tasks = load_tasks(args.split, args.tasks)
    tasks = tuple(with_events(task, random.Random(f"{args.seed} {task.id}")) for task in tasks)
    write_tasks(args.out, tasks, args.compact)
    events = sum(len(task.traffic_events) + len(task.dynamic_events) for task in tasks)
    print(f"{args.out}: {len(tasks)} tasks with {events} events")


if __name__ == "__main__":
    run(main)
