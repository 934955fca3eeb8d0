"""Calculates how `0.5b` would scale over many cards. Nothing is measured.

It prints the table in docs/distributed.md, which states the assumptions.
"""

PARAMETERS = 494_032_768
EMBEDDING = 151_936 * 896
TOKENS = 8 * 1024  # on each card
STEP = TOKENS / 19_790  # seconds on an RTX 3090, as modelled in docs/performance.md
UPDATE = 0.05 * STEP
LAYERS_BACKWARD = 2 / 3 * 0.70 * STEP
BUCKET = 1 << 22
HOP = 20e-6
LINKS = {"PCIe 4.0 x16": 12e9, "100 Gbit": 10e9, "PCIe 3.0 x8": 4e9, "10 Gbit": 1.1e9}
CARDS = (2, 4, 8, 16, 32, 64)
MOST_IN_A_HOST = 8


def ring(cards: int, size: float, bandwidth: float) -> float:
    """One way round, in which each card sends all but its own part."""
    return (cards - 1) * (size / cards / bandwidth + HOP)


def sum_seconds(cards: int, elements: int, bandwidth: float, is_sharded: bool) -> float:
    size = 4 * BUCKET
    to_one = size / bandwidth + (cards - 1) * HOP
    return elements / BUCKET * (to_one if is_sharded else 2 * ring(cards, size, bandwidth))


def speed_up(cards: int, bandwidth: float, parts: int, is_sharded: bool) -> float:
    layers = sum_seconds(cards, PARAMETERS - EMBEDDING, bandwidth, is_sharded)
    exposed = max(0, layers - LAYERS_BACKWARD) + sum_seconds(
        cards, EMBEDDING, bandwidth, is_sharded
    )
    update = UPDATE / cards + ring(cards, 2 * PARAMETERS, bandwidth) if is_sharded else UPDATE
    passes = parts * (STEP - UPDATE)
    return cards * (passes + UPDATE) / (passes + exposed + update)


def main() -> None:
    print("| Link | GB/s | Passes a step | " + " | ".join(f"{n} cards" for n in CARDS) + " |")
    print("|---" * (3 + len(CARDS)) + "|")
    for name, bandwidth in LINKS.items():
        for parts in (1, 8):
            cells = [
                " / ".join(f"{speed_up(n, bandwidth, parts, shard):.1f}" for shard in (False, True))
                if n <= MOST_IN_A_HOST or "PCIe" not in name
                else ""
                for n in CARDS
            ]
            print(f"| {name} | {bandwidth / 1e9:g} | {parts} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
