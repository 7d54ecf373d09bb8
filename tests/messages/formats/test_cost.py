import base64
import io

import pytest
from PIL import Image
from pypdf import PdfWriter

from tests.messages.formats.rules import CHECKS
from tests.support import assistant, user


def attached(type, media_type, write):
    write(file := io.BytesIO())
    data = base64.b64encode(file.getvalue()).decode()
    return user(
        [{"type": type, "source": {"type": "base64", "media_type": media_type, "data": data}}]
    )


def tokens(chat):
    return [chat.context(1_000_000, format=format).tokens for format in CHECKS]


def test_a_pdf_counts_by_its_pages(chat):
    pdf = PdfWriter()
    for _ in range(30):
        pdf.add_blank_page(612, 792)
    chat.append(attached("document", "application/pdf", pdf.write))
    assert all(90_000 <= counted < 90_100 for counted in tokens(chat))


def test_a_damaged_pdf_counts_as_a_page(chat):
    chat.append(attached("document", "application/pdf", lambda file: file.write(b"%PDF %%EOF")))
    assert all(3_000 <= counted < 3_100 for counted in tokens(chat))


@pytest.mark.parametrize(("side", "least"), [(8, 1_600), (1_500, 3_000), (2_500, 4_800)])
@pytest.mark.parametrize("type", ["png", "jpeg"])
def test_an_image_counts_by_its_pixels(chat, side, least, type):
    chat.append(
        attached(
            "image", f"image/{type}", lambda file: Image.new("L", (side, side)).save(file, type)
        )
    )
    assert all(least <= counted < least + 100 for counted in tokens(chat))


SEALED = "Ab1" * 13_000


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        (
            "anthropic",
            [assistant([{"type": "thinking", "thinking": "", "signature": SEALED}, "Hi."])],
        ),
        ("openai", [assistant("Hi.", reasoning_details=[{"data": SEALED}])]),
        ("openai", [assistant("Hi.", reasoning_content="Let me see. " * 3_000)]),
        ("gemini", [{"role": "model", "parts": [{"text": "Hi.", "thoughtSignature": SEALED}]}]),
        (
            "responses",
            [
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SEALED},
                assistant([{"type": "output_text", "text": "Hi."}], id="msg_1"),
            ],
        ),
    ],
)
def test_reasoning_counts_where_it_is_sent_even_if_it_is_encrypted(chat, format, reply):
    chat.extend([user("Hi."), *reply])
    assert chat.context(100_000, format=format).tokens > 9_000
    assert chat.context(100_000, format="langchain").tokens < 50
