"""hex-flow-data-policy: runs a policy during each take of a recorder."""

from contextlib import ExitStack, closing

from ..errors import DataError
from ..jobs.own_process import be_punctual, keep_freed_memory
from ..launch.signals import Stop
from ..policy.commands import refuse_unsafe_messages
from ..policy.driver import Driver
from ..policy.plan import make_plan
from ..policy.takes import Takes
from ..policy.wiring import Wiring
from ..policy.worker import Worker
from ..settings.nodes import PolicySettings
from ..terminal import log
from ..timing.now import open_clock
from .runtime import open_bus, run_node, wait_for_router


def main() -> None:
    run_node(PolicySettings, _run)


def _run(settings: PolicySettings, stop: Stop) -> int:
    if settings.policy is None or settings.policy_recipe is None:
        raise DataError("POLICY and POLICY_RECIPE must both be set")
    plan = make_plan(settings.policy_recipe, send=settings.policy_send)
    refuse_unsafe_messages(plan)
    keep_freed_memory()
    with ExitStack() as stack:
        owners = [column.source.topic for column in plan.action]
        worker = stack.enter_context(closing(Worker(settings.policy, settings.policy_keys, owners)))
        be_punctual()  # before Zenoh starts its threads, which carry the commands
        bus, now_ns = open_bus(settings, "data_policy"), open_clock(settings.hex_ptp_clock).now_ns
        wiring = stack.enter_context(closing(Wiring(plan, bus, settings.hex_flow_remap, now_ns)))
        driver = Driver(settings, plan, wiring, Takes(bus, settings.key("record")), worker)
        stop.then(driver.stop)
        bus.start()
        stack.callback(bus.close, 0.5)
        stack.callback(bus.settle, 1.0)  # the hold has left
        if not (wait_for_router(bus, stop) and driver.warm_up()):
            return 0
        try:
            driver.run()
        except DataError as error:
            log.error("%s", error)
            return 1
    return 0


if __name__ == "__main__":
    main()
