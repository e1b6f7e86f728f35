"""Look up London places by name on a Nominatim server.

There is no default server. BEFORE YOU CHOOSE THE PUBLIC ONE, READ ITS USAGE POLICY:
https://operations.osmfoundation.org/policies/nominatim/
"""

from _pipeline import Parser, run

from orzoo.dispatch.pipeline.geocoding import POLICY, Nominatim, read_names
from orzoo.dispatch.pipeline.places import OPENSTREETMAP, write_places
from orzoo.utils.errors import InputError
from orzoo.utils.files import guarding
from orzoo.utils.progress import progress


def main() -> None:
    parser = Parser(__doc__)
    parser.add_file("--names", "data/names.txt", "a name to a line, under headings like [depot]")
    parser.add_argument("--nominatim", metavar="URL", help="the server, without /search")
    parser.add_argument("--email", help="your address, for the server's operator")
    parser.add_argument("--interval", type=float, default=1, help="seconds between requests (1)")
    parser.add_file("--out", "data/places.json", "the places")
    args = parser.parse_args()
    if args.nominatim is None:
        raise InputError(f"choose a server with --nominatim URL; for the public one, {POLICY}")
    search = Nominatim(args.nominatim, email=args.email, interval=args.interval)
    places, lost = [], []
    with guarding(args.out), progress() as bar:
        for name in bar.track(read_names(args.names), description="Geocoding"):
            if place := search(name.text, name.category):
                places.append(place)
            else:
                lost.append(f"line {name.line} ({name.text})")
    if lost:
        raise InputError(f"{args.names}: nothing in London matches {', '.join(lost)}")
    kept = write_places(args.out, places, "nominatim", OPENSTREETMAP)
    print(f"{args.out}: {kept} places; {len(places) - kept} dropped for sharing a spot")


if __name__ == "__main__":
    run(main)
