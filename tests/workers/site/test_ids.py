import hmac

from workers.site.ids import keyed_fractions


def test_a_split_is_drawn_from_the_standard_keyed_hash():
    """Another hash would move people between the parts of splits that were released before."""
    ids, key = ["sub-01", "Müller", ""], bytes(range(32))
    expected = [int.from_bytes(hmac.digest(key, f"7:{one}".encode(), "sha256")[:6]) / 2**48 for one in ids]
    assert keyed_fractions(key, "7:", ids).tolist() == expected
