"""A pika connection that names things uniquely, writes down what it sees and cleans up after itself."""

import contextlib
import datetime
import time
import uuid

import pika
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker, NackError, UnroutableError

DEADLINE_SECONDS = 30


class Difference(Exception):
    """The broker did not do what the reference did."""


class Session:
    """Without a `reference` it only records. With one, each observation must equal the one in the same place there."""

    def __init__(self, url, reference=None):
        self.parameters = pika.URLParameters(url)
        self.parameters.socket_timeout = self.parameters.stack_timeout = DEADLINE_SECONDS
        self.reference = reference
        self.seen = []
        self.prefix = f"p{uuid.uuid4().hex[:12]}."
        self.queues, self.exchanges = [], []
        self.connection = pika.BlockingConnection(self.parameters)

    def close(self):
        if self.connection.is_open:
            self.connection.close()
        with pika.BlockingConnection(self.parameters) as connection:
            channel = connection.channel()
            for queue in self.queues:
                channel.queue_delete(queue)
            for exchange in self.exchanges:
                channel.exchange_delete(exchange)

    def channel(self):
        if not self.connection.is_open:
            self.connection = pika.BlockingConnection(self.parameters)
        return self.connection.channel()

    def queue(self, channel, name, arguments=None):
        self.queues.append(self.prefix + name)
        return channel.queue_declare(self.prefix + name, durable=True, arguments=arguments).method.queue

    def exchange(self, channel, name, kind, arguments=None):
        self.exchanges.append(self.prefix + name)
        channel.exchange_declare(self.prefix + name, kind, arguments=arguments)
        return self.prefix + name

    def see(self, label, value):
        observation = self._describe(label, value)
        if self.reference is not None and observation != self._expected():
            before = "\n".join(f"    {line}" for line in self.seen[-8:])
            raise Difference(f"after\n{before}\n  ours: {self._expected()}\n  real: {observation}")
        self.seen.append(observation)

    def see_settled(self, label, probe):
        """Records `probe()`. RabbitMQ's queues work in the background, so it gets time to reach the reference."""
        self._round_trip()
        self.wait(lambda: self.reference is None or self._describe(label, probe()) == self._expected())
        self.see(label, probe())

    @contextlib.contextmanager
    def outcome(self, label):
        """Records how the broker refused the block, or that it did not."""
        try:
            yield
        except (ChannelClosedByBroker, ConnectionClosedByBroker) as error:
            self.see(label, (type(error).__name__, error.reply_code, error.reply_text))
        except (NackError, UnroutableError) as error:
            returned = [(m.method.reply_code, m.method.reply_text, m.body) for m in error.messages]
            self.see(label, (type(error).__name__, returned))
        else:
            self.see(label, "ok")

    def wait(self, condition):
        give_up = time.monotonic() + DEADLINE_SECONDS
        while not condition() and time.monotonic() < give_up:
            self.connection.process_data_events(0.005)

    def receive(self, channel, queue, count, **options):
        """Consumes until `count` messages have arrived."""
        inbox = []
        tag = channel.basic_consume(queue, lambda _, *message: inbox.append(message), **options)
        self.wait(lambda: len(inbox) >= count)
        channel.basic_cancel(tag)
        if len(inbox) < count:
            raise Difference(f"{len(inbox)} of {count} messages arrived from {queue} on port {self.parameters.port}")
        return inbox

    def _round_trip(self):
        self.channel().close()
        self.connection.process_data_events(0)

    def _expected(self):
        position = len(self.seen)
        return self.reference[position] if position < len(self.reference) else "nothing more"

    def _describe(self, label, value):
        text = f"{label}: {plain(value)!r}".replace(self.prefix, "$")
        return text.replace(f"vhost '{self.parameters.virtual_host}'", "vhost '/'")


def plain(value):
    """Strips what may differ between two correct brokers: the order of a table, consumer tags and the time."""
    if isinstance(value, (pika.amqp_object.Method, pika.BasicProperties)):
        return plain({key: field for key, field in vars(value).items() if field is not None and key != "consumer_tag"})
    if isinstance(value, dict):
        return {key: plain(value[key]) for key in sorted(value)}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, datetime.datetime) and abs(value.year - datetime.date.today().year) <= 1:
        return "now"
    return value
