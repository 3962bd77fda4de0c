# The service of the retry storm lesson. Its policy has the mistakes that make a storm possible:
# retries with no budget, and no breaker.
service: search
team: shop
dependencies:
  index:
    idempotent: true
    timeout: 300ms
    retry: { max_attempts: 3, budget: none }
