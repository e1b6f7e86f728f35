"""Publish tasks to Hugging Face as JSON Lines, Parquet and a card. The token is HF_TOKEN."""

import os

from _pipeline import Parser, run

from orzoo.dispatch import load_tasks
from orzoo.dispatch.pipeline.publishing import dataset_files, publish


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--repo", required=True, metavar="OWNER/NAME", help="the dataset")
    parser.add_file("--tasks", "data/tasks.jsonl", "the tasks")
    parser.add_places()
    parser.add_argument("--public", action="store_true", help="else the dataset is private")
    parser.add_argument("--dry-run", action="store_true", help="show the card, and send nothing")
    parser.add_argument("--endpoint", metavar="URL", help="another Hub than Hugging Face's")
    args = parser.parse_args()
    files = dataset_files(load_tasks(path=args.tasks), args.repo, args.places)
    if args.dry_run:
        print(files["README.md"].decode())
        print(f"Would upload to {args.repo}, {'public' if args.public else 'private'}:")
        print(*(f"{path}: {len(content):,} bytes" for path, content in files.items()), sep="\n")
    else:
        token = os.environ.get("HF_TOKEN", "").strip()
        print(publish(files, args.repo, token, public=args.public, endpoint=args.endpoint))


if __name__ == "__main__":
    run(main)
