"""Two workers and a crash must never charge an order twice."""

import redis

import redquake


def connect(env):
    return redis.Redis.from_url(env.url)


def place_order(r, value):  # `value` is a number that no other call gets
    r.rpush("orders", value)


def work(r, env):
    with r.lock("worker", timeout=2):
        if order := r.lindex("orders", 0):
            env.record("charge", order)
            r.lrem("orders", 1, order)  # a worker that dies before this leaves the order to another


def work_once(r, env):
    """It marks the order first, so a crash may cost a charge, but never doubles one."""
    with r.lock("worker", timeout=2):
        if order := r.lindex("orders", 0):
            if r.sadd("charged", order):
                env.record("charge", order)
            r.lrem("orders", 1, order)


def charged_once(records):
    charges = records["charge"]
    assert len(charges) == len(set(charges)), f"charges: {charges}"


def two_workers(worker, **options):
    return redquake.scenario(
        connect,
        {"order": place_order, "work": worker},
        invariant=charged_once,
        final=["work"],  # a new worker takes over at the end
        clients=2,
        faults=["client-crash"],
        **options,
    )


careless = two_workers(work, breaks="invariant")
careful = two_workers(work_once)


def test_a_worker_that_charges_first_can_charge_twice():
    redquake.verify(careless, seed=1, runs=50)


def test_a_worker_that_marks_first_never_does():
    redquake.verify(careful, seed=1, runs=50)
