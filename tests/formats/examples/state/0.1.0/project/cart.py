def total(prices):
    return sum(prices)


RATE = 2
CURRENCY = "EUR"
LIMIT = 5
