"""Loss and cost of recording, beside the published recorder and a receive-only floor: python -m tests.benchmarks.record

Takes about 9 minutes. Needs scikit-image, `.ci/peers incumbent`, and the right to make a network namespace.
Unless a row says `privileged`, every process has an ordinary user's limit on locked memory.
"""

import argparse
from dataclasses import replace

from hex_flow_node_data.bus.tuning import may_lock_memory
from hex_flow_node_data.terminal import table
from tests.benchmarks.rig import SUSPENDED_S, Load, Run, command_gap_ms, measure

DESK = Load("desk", cameras=3, states_hz=4000)
CAMERA = Load("camera", cameras=1, states_hz=800)
JSON_40K = Load("json-40k", cameras=0, states_hz=40_000)
JSON_100K = Load("json-100k", cameras=0, states_hz=100_000)
SUSPENDED = Load("suspended", cameras=1, states_hz=0)

DESK_OURS = Run(DESK, seconds=60)
DESK_TUNED = Run(DESK, tuned=True, seconds=60)
DESK_DEFAULT = Run(DESK, router="default", seconds=60)
CAMERA_OURS = Run(CAMERA, router="default")
CAMERA_INCUMBENT = Run(CAMERA, "incumbent", router="default")
PLAN = [
    DESK_OURS,
    DESK_TUNED,
    DESK_DEFAULT,
    Run(DESK, privileged=True),
    Run(DESK, router="default", privileged=True),
    Run(DESK, "floor", router="default"),
    Run(DESK, "incumbent", router="default", seconds=8),
    *[CAMERA_OURS, CAMERA_INCUMBENT] * 3,  # by turns, since the machine's speed wanders; the cheapest of each counts
    replace(CAMERA_OURS, privileged=True),
    replace(CAMERA_INCUMBENT, privileged=True),
    Run(JSON_40K),
    Run(JSON_40K, router="default"),
    Run(JSON_100K, seconds=8),
    Run(JSON_100K, "floor", seconds=8),
    Run(SUSPENDED),
    Run(SUSPENDED, router="default"),
]
ON_REQUEST = [
    *(Run(replace(CAMERA, name="idle", recording=False), who) for who in ("ours", "incumbent", "floor")),
    Run(replace(CAMERA, name="h264", settings={"COLOR_CODEC": "h264"})),
    Run(replace(JSON_40K, name="flatbuffer", settings={"STATE_FORMAT": "flatbuffer"})),
]
KEPT_PACE = 0.98  # senders that were slower than this did not make the load


def no_state_lost(result):
    return result.states.percent == 0, f"lost {result.states}"


def images_lost_under(percent):
    return lambda result: (result.images.percent < percent, f"lost {result.images}, {result.images.percent:.2f}%")


def no_image_lost(result):
    return result.images.percent == 0, f"lost {result.images}"


def keeps_up_with(load):
    return lambda result: (
        result.states.percent == 0 and result.states_hz >= KEPT_PACE * load.states_hz,
        f"lost {result.states}, sent at {result.states_hz:.0f} a second",
    )


def quarter_of_the_cpu(ours, incumbent):
    return ours.cores <= incumbent.cores / 4, f"{ours.cores / incumbent.cores:.3f} of it"


# What is promised, the runs that show it, and the test of their results, which returns whether it is met and a figure.
TARGETS = [
    ("desk, our router: no state lost", [DESK_OURS], no_state_lost),
    ("desk, our router: under 0.3% of images", [DESK_OURS], images_lost_under(0.3)),
    ("desk, our router, tuned publishers: no state lost", [DESK_TUNED], no_state_lost),
    ("desk, our router, tuned publishers: no image lost", [DESK_TUNED], no_image_lost),
    ("desk, default router: no state lost", [DESK_DEFAULT], no_state_lost),
    ("desk, default router: under 1% of images", [DESK_DEFAULT], images_lost_under(1)),
    ("one camera: a quarter of the incumbent's CPU", [CAMERA_OURS, CAMERA_INCUMBENT], quarter_of_the_cpu),
    ("40,000 JSON states a second, our router", [Run(JSON_40K)], keeps_up_with(JSON_40K)),
    ("40,000 JSON states a second, default router", [Run(JSON_40K, router="default")], keeps_up_with(JSON_40K)),
    ("100,000 JSON states a second (a goal)", [Run(JSON_100K, seconds=8)], keeps_up_with(JSON_100K)),
    (
        "suspended recorder, our router: under 100 ms",
        [Run(SUSPENDED)],
        lambda gap_ms: (gap_ms < 100, f"{gap_ms:.0f} ms"),
    ),
]


def row_of(run, result):
    return {
        "load": run.load.name,
        "who": run.who,
        "router": run.router,
        "publishers": "tuned" if run.tuned else "default",
        "user": "privileged" if run.privileged else "ordinary",
        "s": round(run.seconds),
        "cores": f"{result.cores:.3f}",
        "peak MB": round(result.peak_mb),
        "growth MB": result.growth_mb,
        "states lost": str(result.states or ""),
        "images lost": str(result.images or ""),
        "dropped": result.dropped,
        "file MB/s": result.file_mb_s,
        "publisher p99 ms": result.publisher_p99_ms,
    }


def main():
    names = sorted({run.load.name for run in PLAN + ON_REQUEST})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", help=f"only these, of {', '.join(names)}")
    parser.add_argument("--seconds", type=float, help="of every run, 2 or more; the desk's targets are meant for 60")
    parser.add_argument("--only", choices=("ours", "incumbent", "floor"))
    options = parser.parse_args()
    if unknown := set(options.loads) - set(names):
        parser.error(f"no such load: {', '.join(unknown)}")
    runs = [run for run in PLAN + ON_REQUEST if run.load.name in options.loads] or PLAN
    results, rows = {}, []
    for planned in (run for run in runs if options.only in (None, run.who)):
        run = replace(planned, seconds=options.seconds or planned.seconds)
        if run.privileged and not may_lock_memory():
            print(f"left out the privileged {run.load.name}, since this user may not lock memory")
        elif run.load is SUSPENDED:
            results[planned] = gap_ms = command_gap_ms(run)
            print(f"recorder suspended for {SUSPENDED_S} s, {run.router} router: no command for {gap_ms:.0f} ms")
        else:
            result = measure(run)
            results[planned] = min(result, results.get(planned, result), key=lambda each: each.cores)
            rows.append(row_of(run, result))
            print(*rows[-1].values(), sep=" | ", flush=True)
    if rows:
        print("", *table(list(rows[0]), [list(row.values()) for row in rows]), sep="\n")
    verdicts = []
    for title, needed, judge in TARGETS:
        if all(run in results for run in needed):
            is_met, figure = judge(*(results[run] for run in needed))
            verdicts.append(("met" if is_met else "MISSED", title, figure))
    print("", *table(("", "target", "measured"), verdicts), sep="\n")


if __name__ == "__main__":
    main()
