"""Solve tasks with OR-Tools, and store the result in each as its reference."""

from _pipeline import Parser, run, solver_from

from orzoo.cli.common import print_table
from orzoo.dispatch import load_tasks, write_tasks
from orzoo.utils.files import guarding


def main() -> None:
    parser = Parser(__doc__)
    parser.add_tasks()
    parser.add_solver()
    parser.add_file("--out", "data/tasks-solved.jsonl", "the tasks, as .jsonl or .parquet")
    args = parser.parse_args()
    with guarding(args.out):
        solve, given = solver_from(args), load_tasks(args.split, args.tasks)
    tasks = solve(given)
    write_tasks(args.out, tasks, args.compact)
    rows = [
        [t.id, t.or_tools_baseline_served, t.or_tools_baseline_unserved, t.or_tools_baseline_cost]
        for t in tasks
    ]
    print_table(["task", "served", "unserved", "km"], rows)
    print(f"{args.out}: {len(tasks)} tasks")


if __name__ == "__main__":
    run(main)
