server:
  port: 8080

shop:
  region: eu

spring:
  application:
    name: orders
  profiles:
    active: busy
  rabbitmq:
    host: ${BROKER_HOST}
    port: ${BROKER_PORT}
    username: ${BROKER_USER}
    password: ${BROKER_PASSWORD}
    virtualHost: ${BROKER_VHOST}
    requested-heartbeat: 45
    requested_channel_max: 300
    connection-timeout: 20000
    channel-rpc-timeout: 2m
    cache:
      channel:
        size: 10
    template:
      exchange: shop.${shop.region}
      routing-key: ${SHOP_KEY:order.placed}
      default-receive-queue: answers
      receive-timeout: 250ms
      reply-timeout: PT7S
    listener:
      simple:
        acknowledge-mode: AUTO
        concurrency: 1
        max-concurrency: 4
        prefetch: 5
        batch-size: 1
        auto-startup: on
        de-batching-enabled: false
        missing-queues-fatal: no
        retry:
          enabled: true
          max-retries: 4
          initial-interval: 5ms
          multiplier: 2
---
spring:
  config:
    activate:
      on-profile: busy
  rabbitmq:
    listener:
      simple:
        prefetch: 40
---
spring:
  config:
    activate:
      on-profile: quiet
  rabbitmq:
    listener:
      simple:
        max-concurrency: 1
