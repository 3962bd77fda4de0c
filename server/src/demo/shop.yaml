# The demo's shop. The storefront calls checkout, which calls the other three.
service: storefront
owner: team-web
dependencies:
  checkout: { timeout: 3s }
switches:
  basket-preview:
    kind: brownout
    tier: 2
    users_lose: The basket summary on the home page.
    keeps: The basket page and ordering are unaffected.
    relieves: [checkout]
---
service: checkout
owner: team-payments
dependencies:
  pricing: { timeout: 2s, idempotent: true }
  recommendations: { timeout: 2s, idempotent: true, required: false }
  payments: { timeout: 2s }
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
---
service: pricing
owner: team-pricing
switches:
  personal-discounts:
    kind: brownout
    tier: 2
    users_lose: Loyalty discounts; everyone sees the list price.
    keeps: Every product still has a price.
---
service: recommendations
owner: team-discovery
switches:
  personalisation:
    kind: brownout
    tier: 1
    users_lose: Personal suggestions; everyone sees the best sellers.
    keeps: The list is never empty.
---
service: payments
owner: team-payments
switches:
  card-charges:
    kind: kill
    tier: 3
    users_lose: Paying by card, so orders fail.
    keeps: No card is charged.
