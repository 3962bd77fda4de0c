# The demo's shop. The storefront calls checkout, which calls the other three. Two teams own them.
service: storefront
team: shop
inbound: { deadline: 3s, max_concurrent: 200 }
dependencies:
  checkout:
    timeout: 2500ms
    breaker: { window: 10s, open_for: 5s }
    bulkhead: { max_concurrent: 100 }
switches:
  basket-preview:
    kind: brownout
    tier: 2
    users_lose: The basket summary on the home page.
    keeps: The basket page and ordering are unaffected.
    relieves: [checkout]
slos:
  availability: { target: 99.9% }
---
service: checkout
team: payments
inbound: { deadline: 2400ms, max_concurrent: 200 }
dependencies:
  pricing:
    idempotent: true
    timeout: 500ms
    retry: { max_attempts: 2 }
    breaker: { window: 10s, open_for: 5s }
    bulkhead: { max_concurrent: 40 }
  recommendations:
    required: false
    idempotent: true
    timeout: 600ms
    total_timeout: 1300ms
    retry: { max_attempts: 2 }
    breaker: { window: 10s, open_for: 3s }
    bulkhead: { max_concurrent: 20 }
    fallback: { max_staleness: 10m, keeps: The list holds the best sellers. }
  payments:
    timeout: 1s
    breaker: { window: 10s, min_calls: 10, open_for: 5s }
    bulkhead: { max_concurrent: 30, adaptive: true }
    # The payment provider allows this much to all instances together.
    rate_limit: { rate: 200/s, scope: fleet }
    # The payments service speaks gRPC, in which a method is a path.
    routes:
      - { name: charge, match: /shop.Payments/Charge, idempotent: keyed }
switches:
  recommendations:
    kind: brownout
    tier: 1
    users_lose: Product suggestions on the basket page.
    keeps: Prices, basket and payment are unaffected.
    relieves: [recommendations]
  new-orders:
    kind: kill
    tier: 3
    users_lose: Placing orders; the shop is read-only.
    keeps: Browsing and baskets stay available.
    relieves: [payments]
slos:
  availability: { target: 99.9% }
  latency: { target: 99%, under: 200ms }
---
service: pricing
team: shop
switches:
  personal-discounts:
    kind: brownout
    tier: 2
    users_lose: Loyalty discounts; everyone sees the list price.
    keeps: Every product still has a price.
---
service: recommendations
team: shop
switches:
  personalisation:
    kind: brownout
    tier: 1
    users_lose: Personal suggestions; everyone sees the best sellers.
    keeps: The list is never empty.
---
service: payments
team: payments
switches:
  card-charges:
    kind: kill
    tier: 3
    users_lose: Paying by card, so orders fail.
    keeps: No card is charged.
