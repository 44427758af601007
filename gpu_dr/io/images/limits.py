"""How large an image a compressed file can honestly claim to hold."""

_LARGEST_FRAME_BYTES = 2**31


def check_expansion(claimed: int, stored: int, best_ratio: int) -> None:
    """Refuse a frame that its bytes cannot expand to, before it is allocated."""
    if not 0 < claimed <= min(_LARGEST_FRAME_BYTES, stored * best_ratio):
        raise ValueError(f"its header claims an image of {claimed:,} bytes, packed in {stored:,}")
