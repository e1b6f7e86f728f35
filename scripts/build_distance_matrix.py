"""Write the kilometres and minutes between all places of a file."""

import json

from _pipeline import Parser, roads_from, run

from orzoo.dispatch.pipeline.places import load_places
from orzoo.dispatch.task import FORMAT_VERSION
from orzoo.utils.files import guarding, write_text


def main() -> None:
    parser = Parser(__doc__)
    parser.add_places()
    parser.add_roads()
    parser.add_file("--out", "data/roads.json", "the matrices")
    args = parser.parse_args()
    with guarding(args.out):
        places = load_places(args.places)
    roads = roads_from(args)([place.position for place in places])
    record = {
        "format_version": FORMAT_VERSION,
        "nodes": [{"idx": idx, **place.model_dump()} for idx, place in enumerate(places)],
        "distance_matrix_km": roads.km,
        "duration_matrix_min": roads.minutes,
        "matrix_source": roads.source,
        "filled_cells": roads.filled,
    }
    write_text(args.out, json.dumps(record) + "\n")
    print(f"{args.out}: {len(places)} places by {roads.source}, {len(roads.filled)} cells filled")


if __name__ == "__main__":
    run(main)
