"""How large a table may be. Compressed formats are measured before they are unpacked."""

MAX_BYTES = 1_000_000_000
MAX_CELLS = 50_000_000


def check_size(name: str, *, n_bytes: int = 0, n_cells: int = 0) -> None:
    if n_bytes > MAX_BYTES:
        excess = f"{n_bytes / 1e6:,.0f} MB uncompressed; the limit is {MAX_BYTES / 1e6:,.0f} MB"
    elif n_cells > MAX_CELLS:
        excess = f"at least {n_cells:,} cells; the limit is {MAX_CELLS:,}"
    else:
        return
    raise ValueError(
        f"{name} holds {excess}. Audit a random sample of its rows, or use cpstat from Python."
    )
