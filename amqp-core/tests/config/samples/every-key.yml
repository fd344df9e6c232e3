amqp-rabbit:
  addresses:
    - rabbit-1
    - rabbit-2:5700
  shuffle: true
  username: billing
  password: "p#ss: wörd"
  password-file: /run/secrets/rabbitmq
  external-auth: true
  vhost: billing
  connection-name: billing-1
  heartbeat: 20s
  channel-max: 64
  frame-max: 65536
  connect-timeout: 1s
  rpc-timeout: 2s
  startup-timeout: 3s
  topology-mode: verify
  tls:
    ca-file: ca.pem
    cert-file: client.pem
    key-file: client.key
    server-name: rabbit.example.com
  template:
    exchange: invoices
    routing-key: invoice.sent
    receive-queue: inbox
    reply-queue: replies
    mandatory: false
    send-timeout: 4s
    receive-timeout: 5s
    reply-timeout: 6s
    max-pending: 100
    max-pending-bytes: 1000000
    delay-ladder: billing.delay
    retry:
      attempts: 2
  listener:
    concurrency: 2-4
    prefetch: 7
    ack-mode: none
    auto-startup: false
    timeout: 0
    batch-size: 50
    batch-wait: 200ms
    de-batching: false
    missing-queues-fatal: true
    shutdown-timeout: 1m
    breaker:
      failures: 5
      first-pause: 2s
      max-pause: 9s
    retry:
      attempts: 4
      initial-interval: 1s
      multiplier: 2
      max-interval: 3s
      later-attempts: 3
      later-interval: 30m
  listeners:
    slow-jobs:
      prefetch: 1
      timeout: 1h
