"""A workload takes any client: here, pika's, and RabbitMQ's time to live with a dead letter."""

from functools import partial

import pika
import pytest

import redquake


class OneWaitingQueue:
    """A message expires only at the head of its queue, so a short delay waits behind a long one."""

    def __init__(self, port, env):
        self.channel = pika.BlockingConnection(
            pika.ConnectionParameters("127.0.0.1", port)
        ).channel()
        self.channel.confirm_delivery()
        self.ready = f"ready-{env.run}"  # each story has queues of its own
        self.channel.queue_declare(self.ready)

    def waiting_queue(self, delay_s):
        return f"waiting-for-{self.ready}"

    def send(self, message, delay_s):
        queue = self.waiting_queue(delay_s)
        dead_letters = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": self.ready}
        self.channel.queue_declare(queue, arguments=dead_letters)
        time_to_live = pika.BasicProperties(expiration=str(round(delay_s * 1000)))
        self.channel.basic_publish("", queue, message, time_to_live)

    def receive(self):
        self.delivery, _, message = self.channel.basic_get(self.ready)
        return message

    def ack(self, message):
        self.channel.basic_ack(self.delivery.delivery_tag)


class AQueueForEachDelay(OneWaitingQueue):
    def waiting_queue(self, delay_s):
        return f"waiting-{delay_s}-for-{self.ready}"


def delays(design, port, **options):
    return redquake.delay_scenario(
        partial(design, port),
        delays_s=[0.2, 3600],
        bound_s=1.5,
        system="none",
        faults=[],
        clients=1,
        **options,
    )


@pytest.mark.slow
def test_a_short_delay_is_stuck_behind_a_long_one(rabbitmq_port):
    scenario = delays(OneWaitingQueue, rabbitmq_port, breaks="late")
    redquake.verify(scenario, on="local", seed=1, runs=3)


@pytest.mark.slow
def test_with_a_queue_for_each_delay_all_are_on_time(rabbitmq_port):
    redquake.verify(delays(AQueueForEachDelay, rabbitmq_port), on="local", seed=1, runs=3)
