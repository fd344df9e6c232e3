# A Java service's file, with sections that are not ours.
server:
  port: 8080
spring:
  application:
    name: orders
  datasource:
    url: ${DATABASE_URL}
  rabbitmq:
    host: ${RABBIT_HOST:rabbit.internal}
    port: 5673
    username: orders
    password: 007123
    virtual-host: /bücher
    requested-heartbeat: 30
    connection-timeout: 2500
    publisher-confirm-type: correlated
    publisher-returns: true
    cache:
      channel:
        size: 25
    template:
      exchange: shop
      routing-key: order.placed
      reply-timeout: 8s
    listener:
      simple:
        acknowledge-mode: auto
        auto-startup: true
        concurrency: 2
        max-concurrency: 8
        prefetch: 20
        retry:
          enabled: true
          max-attempts: 5
          initial-interval: 500ms
          multiplier: 1.5
shop:
  order-queue: orders.placed
