"""Compares the bundled broker with RabbitMQ through pika, a client that shares no code with either.

Exits with 0 if the two behave alike and with 1 if they do not.
"""

import argparse
import contextlib
import faulthandler
import functools
import sys

sys.dont_write_bytecode = True

import pika.exceptions  # noqa: E402

import scenarios  # noqa: E402
from session import Difference, Session  # noqa: E402
from walk import walk  # noqa: E402

# pika's blocking calls have no time-out of their own.
CASE_DEADLINE_SECONDS = 180


def observe(case, url, reference=None):
    with contextlib.closing(Session(url, reference)) as session:
        case(session)
        session.see("end", None)
        return session.seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", help="AMQP URL of the bundled broker")
    parser.add_argument("real", help="AMQP URL of RabbitMQ")
    parser.add_argument("--seeds", type=int, default=5, help="how many random walks to compare (default: 5)")
    options = parser.parse_args()

    cases = {case.__name__: case for case in scenarios.ALL}
    cases |= {f"random walk {seed}": functools.partial(walk, seed=seed) for seed in range(options.seeds)}
    failures = 0
    for name, case in cases.items():
        faulthandler.dump_traceback_later(CASE_DEADLINE_SECONDS, exit=True)
        try:
            seen = observe(case, options.real, reference=observe(case, options.ours))
            print(f"ok    {name} ({len(seen) - 1} observations)", flush=True)
        except (Difference, pika.exceptions.AMQPError) as error:
            failures += 1
            print(f"FAIL  {name}: {error if isinstance(error, Difference) else repr(error)}", flush=True)
    print(f"{len(cases) - failures} of {len(cases)} cases agree")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
