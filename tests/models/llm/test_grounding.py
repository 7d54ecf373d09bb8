import pytest

from lossless_memory.models.llm.grounding import unsupported

SOURCE = """[2024-03-08 09:05] Ana: paid 1,200.00 for twenty-five chairs in portugal yesterday
assistant: Booking reservation_id ZFA04Y for Zoë, with a budget of 5k."""


@pytest.mark.parametrize(
    "text",
    [
        "Ana paid 1200 for 25 chairs from a Portuguese shop on Thursday, 7 March 2024.",
        "## Key Points\n1. **Open Tasks:** Delivery is pending.\nExpand for: Prices, dates.",
        "Furniture was bought (2024-03-07). Reservation ID ZFA04Y is Zoe's, within 5,000 USD.",
        "Ana a payé les chaises au Portugal le 7 mars 2024.",
        "Ana kaufte die Stühle und zahlte mit der Karte.",
    ],
)
def test_other_wording_of_what_the_source_says_passes(text):
    assert unsupported(text, SOURCE) == []


@pytest.mark.parametrize(
    ("text", "invented"),
    [
        ("Ana paid 1,300 in Spain.", ["Spain", "1300"]),
        ("Marek paid for the chairs.", ["Marek"]),
        ("The chairs came on 7 March 1999.", ["1999", "7"]),
        ("They cost 12.5 each.", ["12.5"]),
    ],
)
def test_what_the_source_lacks_is_found(text, invented):
    assert unsupported(text, SOURCE) == invented
