"""Writes prices.jsonl and its licence from the installed genai-prices package. `scripts/prices` runs it."""

import importlib
import importlib.metadata
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any

# Where two sell a model under one name, the first is its maker.
PROVIDERS = ["anthropic", "openai", "google", "deepseek", "x-ai", "mistral", "moonshotai", "zai", "minimax"]
# The package has no table for Alibaba, which alone serves these. OpenRouter passes its prices on.
ALIBABA = re.compile(r"qwen/(qwen.*-(?:plus|flash|max|turbo))")
# Their tokens cost more than those of text, which alone are counted.
NOT_TEXT = re.compile("image|audio|tts|realtime")
RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
}


def literals(clause: Any) -> Iterator[str]:
    """The names that a rule for matching a model spells out."""
    for field in ("equals", "starts_with", "contains"):
        if hasattr(clause, field):
            yield getattr(clause, field).lower()
    for inner in getattr(clause, "or_", []) + getattr(clause, "and_", []):
        yield from literals(inner)


def periods(model: Any) -> list[tuple[int, Any]]:
    """Its prices now and later, each with its start in epoch milliseconds, but no hourly discounts."""
    if not isinstance(model.prices, list):
        return [(0, model.prices)]
    found: list[tuple[int, Any]] = []
    for conditional in model.prices:
        if conditional.constraint is None:
            found = [(0, conditional.prices)]
        elif day := getattr(conditional.constraint, "start_date", None):
            start = datetime.combine(day, time(), UTC)
            if start <= datetime.now(UTC):
                found = [(0, conditional.prices)]
            else:
                found.append((int(start.timestamp()) * 1000, conditional.prices))
    return found


def rate_at(rate: Any, prompt: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", []) if prompt > tier.start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


def rows(name: str, model: Any) -> Iterator[dict[str, Any]]:
    for start, prices in periods(model):
        rates = {
            ours: rate for ours, theirs in RATES.items() if (rate := getattr(prices, theirs)) is not None
        }
        if "input" not in rates or "output" not in rates:
            continue
        steps = {tier.start + 1 for rate in rates.values() for tier in getattr(rate, "tiers", [])}
        for prompt in [0, *sorted(steps)]:
            usd = {ours: rate_at(rate, prompt) for ours, rate in rates.items()}
            row = {"model": name, "from": start, "prompt": prompt, "usd": usd}
            yield {key: value for key, value in row.items() if value}


def models_by_name() -> dict[str, Any]:
    providers = {provider.id: provider for provider in importlib.import_module("genai_prices.data").providers}
    models: dict[str, Any] = {}
    for provider in (providers[name] for name in [*PROVIDERS, "openrouter"]):
        for listed in provider.models:
            for name in {listed.id.lower(), *literals(listed.match)}:
                model = provider.find_model(name)
                if model is None or (provider.id == "openrouter" and "/" not in name):
                    continue
                models.setdefault(name, model)
                if alibaba := ALIBABA.fullmatch(name):
                    models.setdefault(alibaba[1], model)
    return {name: model for name, model in models.items() if not NOT_TEXT.search(name)}


def main() -> None:
    folder = Path(__file__).parent
    table = [row for name, model in sorted(models_by_name().items()) for row in rows(name, model)]
    lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in table]
    (folder / "prices.jsonl").write_text("".join(lines))

    package = importlib.metadata.distribution("genai-prices")
    credit = (
        f"prices.jsonl is made from the data of genai-prices {package.version}, which has this licence.\n\n"
    )
    (folder / "LICENSE").write_text(credit + (package.read_text("licenses/LICENSE") or ""))


if __name__ == "__main__":
    main()
