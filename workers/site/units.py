"""Units that a sidecar or a study may name, and the factors between them."""

_YEAR = 365.25
_SIZES: dict[str, dict[tuple[str, ...], float]] = {
    "time": {
        ("year", "years", "yr", "y", "a"): _YEAR,
        ("month", "months", "mo"): _YEAR / 12,
        ("week", "weeks", "wk"): 7,
        ("day", "days", "d"): 1,
        ("hour", "hours", "h"): 1 / 24,
        ("minute", "minutes", "min"): 1 / 1440,
        ("second", "seconds", "sec", "s"): 1 / 86400,
        ("ms",): 1 / 86400e3,
    },
    "length": {("mm",): 1, ("cm",): 10, ("m",): 1000},
    "area": {("mm2",): 1, ("cm2",): 100},
    "volume": {("mm3",): 1, ("cm3", "ml", "cc"): 1000, ("l",): 1e6},
    "mass": {("g",): 1, ("kg",): 1000, ("lb", "lbs"): 453.59237},
}
_UNITS = {name: (kind, size) for kind, sizes in _SIZES.items() for names, size in sizes.items() for name in names}


def factor(given: str, wanted: str) -> float:
    """What turns `given` into `wanted`; 1 unless both are known units of one kind."""
    one, other = (
        _UNITS.get(u.strip().casefold().replace("^", "").replace("³", "3").replace("²", "2")) for u in (given, wanted)
    )
    return one[1] / other[1] if one and other and one[0] == other[0] else 1.0
