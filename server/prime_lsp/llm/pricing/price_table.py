"""A program that prints what genai-prices knows of PROVIDER and MODEL. It uses no network."""

import sys
from datetime import UTC, datetime

import genai_prices
from genai_prices.types import ModelPrice, TieredPrices

from prime_lsp.llm.pricing.prices import Published, Tariff
from prime_lsp.settings.providers import Price

_RATES = ("input", "output", "cache_read", "cache_write")


def look_up(provider: str, model_id: str) -> Published:
    try:
        model = genai_prices.calc_price(genai_prices.Usage(), model_id, provider_id=provider).model
    except LookupError:
        return Published()
    # Where the price follows the clock, a budget is safest with the dearest hour's.
    today = (model.get_prices(datetime.now(UTC).replace(hour=hour)) for hour in range(24))
    tariffs = filter(None, map(_tariff, today))
    dearest = max(tariffs, key=lambda tariff: tariff[0][1].output, default=None)
    return Published(tariff=dearest, context_window=model.context_window)


def _tariff(price: ModelPrice) -> Tariff | None:
    rates = {name: getattr(price, f"{name}_mtok", None) for name in _RATES}
    if rates["input"] is None or rates["output"] is None:
        return None
    tiered = (rate for rate in rates.values() if isinstance(rate, TieredPrices))
    starts = sorted({0, *(tier.start for rate in tiered for tier in rate.tiers)})
    return tuple(
        (start, Price.model_validate({name: _above(rate, start) for name, rate in rates.items()}))
        for start in starts
    )


def _above(rate: object, tokens: int) -> object:
    if not isinstance(rate, TieredPrices):
        return rate
    return next((tier.price for tier in reversed(rate.tiers) if tier.start <= tokens), rate.base)


if __name__ == "__main__":
    print(look_up(*sys.argv[1:]).model_dump_json())
