"""Runs the errands of libraries_test.go: each action is a method, and may be a coroutine."""

import asyncio
import inspect
import json
import sys
from types import SimpleNamespace

BOOTSTRAP = sys.argv[1]


def serve(application):
    async def loop():
        while line := await asyncio.to_thread(sys.stdin.readline):
            errand = SimpleNamespace(**json.loads(line))
            try:
                outcome = getattr(application, errand.action)(errand)
                if inspect.isawaitable(outcome):
                    outcome = await outcome
            except Exception as error:  # The Go side judges it.
                outcome = {"error": repr(error)}
            print(json.dumps(outcome or {}), flush=True)

    asyncio.run(loop())


def polled(batches):
    return {
        "records": [
            {"partition": r.partition, "offset": r.offset, "value": r.value.decode()}
            for batch in batches.values()
            for r in batch
        ]
    }
