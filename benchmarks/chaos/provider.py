"""A provider that is slow, sometimes fails, and never says the same thing twice."""

import random
import time
import uuid

from prebrief import Provider

TIMEOUT = 1.0


class Orders(Provider):
    waits_on_io = True

    def build(self, turn):
        luck = random.Random(f"{self.options['seed']} {turn.new[-1].id}").random()
        time.sleep(TIMEOUT * 1.5 if luck < 0.02 else 0.15)
        # Some first turns always fail, so that even a short run has degraded contexts.
        if luck > 0.96 or (turn.new[0].seq == 1 and turn.plan.conversation.pk % 5 == 0):
            raise ConnectionError("the order system is away")
        # So a context that is built twice differs, and replay must use what was recorded.
        return f"The parcel is in van {uuid.uuid4().hex[:8]}."
