"""Fixed scenarios. They state no expectations: both brokers must make the same observations."""

import datetime
import decimal
import hashlib

import pika

ALL = []


def scenario(function):
    ALL.append(function)
    return function


def dead_letters_to(queue):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}


@scenario
def capabilities(s):
    c = s.connection
    s.see("nack, cancel", [c.basic_nack_supported, c.consumer_cancel_notify_supported])
    s.see("bindings, confirms", [c.exchange_exchange_bindings_supported, c.publisher_confirms_supported])


@scenario
def refused_logins(s):
    wrong_password = pika.PlainCredentials(s.parameters.credentials.username, "wrong")
    for change in [{"credentials": wrong_password}, {"virtual_host": s.prefix + "missing"}]:
        settings = {"host": s.parameters.host, "port": s.parameters.port, "credentials": s.parameters.credentials}
        try:
            pika.BlockingConnection(pika.ConnectionParameters(**settings | change, stack_timeout=30)).close()
            s.see("login", "accepted")
        except pika.exceptions.AMQPConnectionError as error:
            s.see("login", [type(error).__name__, str(error).split(" (host=")[0]])


@scenario
def properties_and_field_types(s):
    channel = s.channel()
    queue = s.queue(channel, "q")
    headers = {
        "text": "ü",
        "bytes": b"\xff\x00",
        "flag": True,
        "int": -5,
        "long": 2**40,
        "none": None,
        "decimal": decimal.Decimal("3.14"),
        "time": datetime.datetime(2001, 2, 3, 4, 5, 6),
        "list": [1, "two", [3], {"four": 4}],
        "table": {"inner": {}},
    }
    properties = pika.BasicProperties(
        content_type="text/plain",
        content_encoding="gzip",
        headers=headers,
        delivery_mode=2,
        priority=9,
        correlation_id="c",
        reply_to="r",
        expiration="600000",
        message_id="m",
        timestamp=1,
        type="t",
        app_id="a",
    )
    channel.basic_publish("", queue, b"hello", properties)
    s.see("message", s.receive(channel, queue, 1, auto_ack=True))


@scenario
def bytes_that_are_not_utf8_survive_dead_lettering(s):
    channel = s.channel()
    dead = s.queue(channel, "dead")
    queue = s.queue(channel, "q", dead_letters_to(dead))
    channel.basic_publish(
        "", queue, b"\xff", pika.BasicProperties(correlation_id=b"\xfe\x00\xff", headers={"k": b"\xff"})
    )
    s.see("first", s.receive(channel, queue, 1))
    channel.basic_reject(1, requeue=False)
    s.see("dead", s.receive(channel, dead, 1))


@scenario
def bodies_around_the_frame_size(s):
    channel = s.channel()
    queue = s.queue(channel, "q")
    sizes = [0, 1, 131063, 131064, 131065, 1_000_000]
    for size in sizes:
        channel.basic_publish("", queue, (bytes(range(251)) * 4000)[:size])
    s.see("digests", [hashlib.sha256(body).hexdigest() for _, _, body in s.receive(channel, queue, len(sizes))])


@scenario
def errors(s):
    queue = s.queue(s.channel(), "q", {"x-message-ttl": 60000})
    exchange = s.exchange(s.channel(), "x", "topic")
    missing = s.prefix + "missing"
    attempts = {
        "missing queue": lambda c: c.basic_get(missing),
        "missing exchange": lambda c: c.basic_publish(missing, "", b""),
        "other ttl": lambda c: c.queue_declare(queue, durable=True, arguments={"x-message-ttl": 1}),
        "other type": lambda c: c.exchange_declare(exchange, "fanout"),
        "reserved name": lambda c: c.queue_declare("amq." + missing, durable=True),
        "unknown tag": lambda c: c.basic_ack(5),
        "bad expiration": lambda c: c.basic_publish("", queue, b"", pika.BasicProperties(expiration="soon")),
        "commit without select": lambda c: c.tx_commit(),
        "recover without requeue": lambda c: c.basic_recover(requeue=False),
        "prefetch size": lambda c: c.basic_qos(prefetch_size=1),
    }
    for label, attempt in attempts.items():
        channel = s.channel()
        with s.outcome(label):
            attempt(channel)
            channel.basic_qos()


@scenario
def confirms_and_returns(s):
    channel = s.channel()
    queue = s.queue(channel, "q", {"x-max-length": 1, "x-overflow": "reject-publish"})
    channel.confirm_delivery()
    for label, key in [("accepted", queue), ("full", queue), ("unroutable", s.prefix + "missing")]:
        with s.outcome(label):
            channel.basic_publish("", key, b"hello", mandatory=True)


@scenario
def transactions(s):
    channel = s.channel()
    queue = s.queue(channel, "q")
    channel.tx_select()
    for body, finish in [(b"rolled back", channel.tx_rollback), (b"committed", channel.tx_commit)]:
        channel.basic_publish("", queue, body)
        finish()
    s.see("first", channel.basic_get(queue))
    s.see("second", channel.basic_get(queue))


@scenario
def retry_loop(s):
    channel = s.channel()
    queue = s.queue(channel, "q", dead_letters_to(s.prefix + "wait"))
    s.queue(channel, "wait", dead_letters_to(queue) | {"x-message-ttl": 10})
    channel.basic_publish("", queue, b"hello", pika.BasicProperties(expiration="600000"))
    for attempt in range(3):
        [message] = s.receive(channel, queue, 1)
        s.see(f"attempt {attempt}", message)
        channel.basic_reject(message[0].delivery_tag, requeue=False)


@scenario
def quorum_delivery_limit(s):
    channel = s.channel()
    dead = s.queue(channel, "dead")
    queue = s.queue(channel, "q", dead_letters_to(dead) | {"x-queue-type": "quorum", "x-delivery-limit": 2})
    channel.basic_publish("", queue, b"poison")
    for attempt in range(3):
        [message] = s.receive(channel, queue, 1)
        s.see(f"attempt {attempt}", message)
        channel.basic_reject(message[0].delivery_tag)
    s.see("dead", s.receive(channel, dead, 1))


@scenario
def direct_reply_to(s):
    client, server = s.channel(), s.channel()
    queue = s.queue(server, "q")
    replies = []
    client.basic_consume("amq.rabbitmq.reply-to", lambda _c, _m, *reply: replies.append(reply), auto_ack=True)
    client.basic_publish("", queue, b"ping", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
    [(_, request, _)] = s.receive(server, queue, 1)
    server.basic_publish("", request.reply_to, b"pong", pika.BasicProperties(correlation_id="1"))
    s.wait(lambda: replies)
    s.see("replies", replies)


@scenario
def cancel_notification(s):
    channel = s.channel()
    queue = s.queue(channel, "q")
    cancelled = []
    channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    channel.basic_consume(queue, lambda *_: None, consumer_tag="mine")
    s.channel().queue_delete(queue)
    s.wait(lambda: cancelled)
    s.see("cancelled", cancelled)
