"""The ceiling: the same steps called directly, a batch at a time, with no queue."""

import uuid

from prebrief import load_settings
from prebrief.cli.process import tune_for_serving, tune_for_starting
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import claim, gather, join
from prebrief.schemas.plan import Batch, Scope
from prebrief.workers.node import warm_up


def main() -> None:
    services = Services(load_settings())
    warm_up(services, ["assemble"])
    tune_for_starting()
    tune_for_serving()
    print("ready", flush=True)
    while True:
        batches = claim.claim_live(services, Scope(), "direct", services.settings.worker.batch)
        for claimed in batches:
            gather.keep_read(services, batch := Batch(uuid.uuid4().hex, claimed.claims, []), claimed.read)
            join.join_inline(services, batch)
        if not batches:
            services.bus.wait(0.5)


if __name__ == "__main__":
    main()
