"""Each method's colour."""

from collections.abc import Mapping

# By a shipped method's declared place, so that it has one colour in every report. Okabe and Ito's
# palette comes first, then Tol's muted one. Both are safe for the colour-blind.
METHOD_COLOURS = {
    10: "#0072B2",
    20: "#D55E00",
    30: "#009E73",
    40: "#CC79A7",
    50: "#E69F00",
    60: "#56B4E9",
    70: "#332288",
    80: "#882255",
    90: "#999933",
    100: "#117733",
    110: "#AA4499",
    120: "#661100",
    130: "#225555",
    140: "#555555",
    150: "#997700",
    160: "#EE3377",
    170: "#5D3A9B",
}
# Grey comes first: the others each resemble one of the first six.
FURTHER_COLOURS = ["#999999", "#CC6677", "#44AA99", "#DDCC77", "#88CCEE"]
ENCODER_COLOUR = "#666666"  # for all of them, since figures name each


def method_colour(method: str, places: Mapping[str, int]) -> str:
    """A method without a colour of its own borrows one that none of `places` uses."""
    if places[method] in METHOD_COLOURS:
        return METHOD_COLOURS[places[method]]
    unused = [colour for place, colour in METHOD_COLOURS.items() if place not in places.values()]
    spare = FURTHER_COLOURS + unused
    borrowers = [name for name, place in places.items() if place not in METHOD_COLOURS]
    return spare[borrowers.index(method) % len(spare)]
