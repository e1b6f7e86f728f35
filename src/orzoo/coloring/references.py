"""The fewest colours known for the DIMACS graphs. `orzoo eval` measures its gaps against them."""

import hashlib

from orzoo import benchmarks
from orzoo.coloring.checker import check
from orzoo.coloring.formats import read_instance, read_solution
from orzoo.core.instances import is_benchmark
from orzoo.utils.files import expanded

# As listed in github.com/Cyril-Grelier/gc_instances at d0948189, but for the two largest
# queens, which are from OEIS A088202. Not all are proved optimal.
_LISTED = """
1-FullIns_3=4 1-FullIns_4=5 1-FullIns_5=6 2-FullIns_3=5 2-FullIns_4=6 2-FullIns_5=7
3-FullIns_3=6 3-FullIns_4=7 3-FullIns_5=8 4-FullIns_3=7 4-FullIns_4=8 4-FullIns_5=9
5-FullIns_3=8 5-FullIns_4=9 1-Insertions_4=5 1-Insertions_5=6 1-Insertions_6=7
2-Insertions_3=4 2-Insertions_4=5 2-Insertions_5=6 3-Insertions_3=4 3-Insertions_4=5
3-Insertions_5=6 4-Insertions_3=4 4-Insertions_4=5
abb313GPIA=9 ash331GPIA=4 ash608GPIA=4 ash958GPIA=4 will199GPIA=7
anna=11 david=11 homer=13 huck=11 jean=10 games120=9 school1=14 school1_nsh=14
DSJC125.1=5 DSJC125.5=17 DSJC125.9=44 DSJC250.1=8 DSJC250.5=28 DSJC250.9=72
DSJC500.1=12 DSJC500.5=47 DSJC500.9=126 DSJC1000.1=20 DSJC1000.5=82
DSJR500.1=12 DSJR500.1c=85 DSJR500.5=122 flat300_28_0=28 latin_square_10=97
fpsol2.i.1=65 fpsol2.i.2=30 fpsol2.i.3=30 inithx.i.1=54 inithx.i.2=31 inithx.i.3=31
mulsol.i.1=49 mulsol.i.2=31 mulsol.i.3=31 mulsol.i.4=31 mulsol.i.5=31
zeroin.i.1=49 zeroin.i.2=30 zeroin.i.3=30
le450_5a=5 le450_5b=5 le450_5c=5 le450_5d=5 le450_15a=15 le450_15b=15 le450_15c=15 le450_15d=15
le450_25a=25 le450_25b=25 le450_25c=25 le450_25d=25
miles250=8 miles500=20 miles750=31 miles1000=42 miles1500=73
mug88_1=4 mug88_25=4 mug100_1=4 mug100_25=4 myciel3=4 myciel4=5 myciel5=6 myciel6=7 myciel7=8
qg.order30=30 qg.order40=40 qg.order60=60
queen5_5=5 queen6_6=7 queen7_7=7 queen8_8=9 queen8_12=12 queen9_9=10 queen10_10=11
queen11_11=11 queen12_12=12 queen13_13=13 queen14_14=14 queen15_15=15 queen16_16=16
r125.1=5 r125.1c=46 r125.5=36 r250.1=8 r250.1c=64 r250.5=65 r1000.1=20 r1000.5=234
wap01a=41 wap02a=40 wap03a=43 wap04a=41 wap05a=50 wap06a=40 wap07a=41 wap08a=40
"""
FEWEST = {name: int(colors) for name, colors in (entry.split("=") for entry in _LISTED.split())}


def best_known(instance: str) -> int | None:
    """For a benchmark, by its name or its file; else that of a `.colours` file beside it."""
    if is_benchmark(instance):
        return FEWEST.get(benchmarks.lookup(instance).files[0].name)
    path = expanded(instance)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    for file in benchmarks.files("dimacs"):
        if file.sha256 == digest:
            return FEWEST.get(file.name)
    if not (beside := path.with_suffix(".colours")).is_file():
        return None
    report = check(read_instance(path), read_solution(beside))
    return report.num_colors if report.feasible else None
