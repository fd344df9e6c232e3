"""Seeded random operations. Each queue has its own channel and dead-letter queue, so no result depends on a race."""

import random

import pika

from scenarios import dead_letters_to

OPERATIONS = 100
KEYS = ["a", "b", "a.b", "a.b.c", ""]
PATTERNS = ["a", "a.b", "a.*", "#", "#.c", "*"]
HEADERS = [None, {"h": 1}, {"h": 1, "k": "v"}, {"CC": ["a"]}, {"BCC": ["a.b"], "k": "v"}]
MATCHES = [{"h": 1}, {"x-match": "any", "h": 2, "k": "v"}, {"x-match": "all", "h": 1, "k": "v"}]
LIMITS = [
    {},
    {"x-max-length": 3},
    {"x-max-length-bytes": 9},
    {"x-max-length": 2, "x-overflow": "reject-publish"},
    {"x-max-length": 2, "x-overflow": "reject-publish-dlx"},
    {"x-max-priority": 3},
]


class Reader:
    """A queue, its dead-letter queue and the channel that reads it."""

    def __init__(self, session, name, limit):
        self.session = session
        self.open()
        self.dead = session.queue(self.channel, f"{name}.dead")
        self.queue = session.queue(self.channel, name, dead_letters_to(self.dead) | limit)

    def open(self):
        self.channel = self.session.channel()
        self.unsettled, self.inbox, self.is_consuming = [], [], False

    def keep(self, method, properties, body):
        if method:
            self.unsettled.append(method.delivery_tag)
            self.inbox.append((method, properties, body))

    def act(self, rng):
        action = rng.choice(["get", "get", "consume", "ack", "ack", "requeue", "dead-letter", "purge"])
        self.session.see("action", [self.queue, action])
        if action == "get":
            self.keep(*self.channel.basic_get(self.queue))
        elif action == "purge":
            self.session.see("purged", self.channel.queue_purge(self.queue).method)
        elif action == "consume":
            self.consume(rng.randint(1, 3))
        elif self.unsettled:
            self.settle(action, rng.choice(self.unsettled), rng.random() < 0.3)

    def consume(self, prefetch):
        if not self.is_consuming:
            self.is_consuming = True
            self.channel.basic_qos(prefetch_count=prefetch)
            self.channel.basic_consume(self.queue, lambda _, *message: self.keep(*message))

    def settle(self, action, tag, multiple):
        self.unsettled = [other for other in self.unsettled if other > tag or (other < tag and not multiple)]
        if action == "ack":
            self.channel.basic_ack(tag, multiple)
        else:
            self.channel.basic_nack(tag, multiple, requeue=action == "requeue")

    def state(self):
        depths = [
            self.channel.queue_declare(name, passive=True).method.message_count for name in (self.queue, self.dead)
        ]
        self.session.connection.process_data_events(0)
        return depths, self.inbox


def walk(session, seed):
    rng = random.Random(seed)
    channel = session.channel()
    channel.confirm_delivery()
    exchanges = [session.exchange(channel, kind, kind) for kind in ["direct", "topic", "fanout", "headers"]]
    readers = [Reader(session, f"q{n}", rng.choice(LIMITS)) for n in range(3)]
    bindings = []

    def bind():
        source = rng.choice(exchanges)
        route = (source, rng.choice(PATTERNS), rng.choice(MATCHES) if source.endswith("headers") else None)
        if rng.random() < 0.25:
            binding, add, remove = (rng.choice(exchanges), *route), channel.exchange_bind, channel.exchange_unbind
        else:
            binding, add, remove = (rng.choice(readers).queue, *route), channel.queue_bind, channel.queue_unbind
        session.see("bind", binding)
        add(*binding)
        bindings.append((remove, binding))

    def unbind():
        remove, binding = rng.choice(bindings)
        session.see("unbind", binding)
        remove(*binding)

    def publish():
        route = (rng.choice(exchanges), rng.choice(KEYS)) if rng.random() < 0.7 else ("", rng.choice(readers).queue)
        properties = pika.BasicProperties(headers=rng.choice(HEADERS), priority=rng.choice([None, 1, 7]))
        with session.outcome(f"publish {route}"):
            channel.basic_publish(*route, f"m{len(session.seen)}", properties, mandatory=True)

    for _ in range(6):
        bind()
    for _ in range(OPERATIONS):
        rng.choices([bind, unbind, publish, lambda: rng.choice(readers).act(rng)], [2, 1, 9, 12])[0]()
        for reader in readers:
            session.see_settled(reader.queue, reader.state)
            reader.inbox = []
    for reader in readers:
        while (message := channel.basic_get(reader.dead, auto_ack=True))[0]:
            session.see("dead letter", message)
