"""Images from a client to a puppet worker, whose pixels are compared with Pillow's."""

import base64
import io
import struct
import zlib
from contextlib import contextmanager
from urllib.parse import quote

import numpy as np
import openai
import pytest
from grpc import StatusCode as Code
from PIL import Image, ImageOps

from tests.support.cluster import HANG_GUARD, router, wait_until
from tests.support.grpc_calls import ask, refusal, start, text
from tests.support.http_clients import openai_client, post
from tests.support.lifecycle import run
from tests.support.protos import text_model_pb2 as pb
from tests.support.puppet import puppet_worker

# Like Gemma 3's, it trims each text, and shows only the first text of a system message.
TEMPLATE = """
{%- for m in messages %}[{{ m.role }}]
  {%- if m.content is string %}{{ m.content | trim }}
  {%- elif m.role == 'system' %}{{ m.content[0].text }}
  {%- else %}
    {%- for part in m.content %}{{ '<image>' if part.type == 'image' else part.text | trim }}
    {%- endfor %}
  {%- endif %}
{%- endfor %}"""
FORMAT = {"width": 40, "height": 24, "tokens": 3, "margin": b"\n\n"}
SPELLED = "\n\n<image><patch><patch><patch></image>\n\n"
CONTEXT = 400


def noise(*shape, top=256):
    return np.random.default_rng(shape).integers(0, top, shape)


def save(kind, mode="RGB", size=(53, 37), **options):
    pixels = noise(size[1], size[0], Image.getmodebands(mode)).astype(np.uint8)
    file = io.BytesIO()
    Image.frombytes(mode, size, pixels.tobytes()).save(file, kind, **options)
    return file.getvalue()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, data, depth=8, colour=0, interlaced=False, before=b"", after=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    body = before + chunk(b"IDAT", zlib.compress(data)) + after
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + body + chunk(b"IEND", b"")


def png_of(samples, depth, colour, interlaced=False, **chunks):
    """Pillow writes neither interlaced files nor most depths."""
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    data = b""
    for top, left, down, across in [*adam7, (1, 0, 2, 1)] if interlaced else [(0, 0, 1, 1)]:
        for row in samples[top::down, left::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            data += b"\0" + np.packbits(bits).tobytes()
    return png(*samples.shape[1::-1], data, depth, colour, interlaced, **chunks)


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x10F], tags[0x112] = "A maker", orientation
    return tags.tobytes()


def pillow_pixels(file, size=(40, 24), resample=Image.Resampling.BILINEAR):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB").resize(size, resample).tobytes()


def every_png():
    kinds = {0: (1, [1, 2, 4, 8, 16]), 2: (3, [8, 16]), 3: (1, [1, 2, 4, 8])}
    for colour, (channels, depths) in (kinds | {4: (2, [8, 16]), 6: (4, [8, 16])}).items():
        for depth in depths:
            samples = noise(19, 45, channels, top=1 << depth)
            samples[:9] >>= depth // 2
            palette = chunk(b"PLTE", bytes(list(noise(3 << depth)))) if colour == 3 else b""
            for interlaced in (False, True):
                name = f"colour {colour}, {depth} bits, interlaced {interlaced}"
                yield name, png_of(samples, depth, colour, interlaced, before=palette)


PNG, JPEG = save("PNG"), save("JPEG")
SHADES = noise(19, 45, 3, top=2) * 200
FILES = dict(every_png()) | {
    "a clear grey": png_of(SHADES[..., :1], 8, 0, before=chunk(b"tRNS", b"\0\xc8")),
    "a clear colour": png_of(SHADES, 8, 2, before=chunk(b"tRNS", b"\0\xc8\0\0\0\xc8")),
    "a palette with alpha": png_of(
        SHADES[..., :1] // 200, 8, 3, before=chunk(b"PLTE", b"abcdef") + chunk(b"tRNS", b"\x50")
    ),
    "gamma": png_of(SHADES, 8, 2, before=chunk(b"gAMA", struct.pack(">I", 20000))),
    "EXIF after the pixels": png_of(SHADES, 8, 2, after=chunk(b"eXIf", exif(6)[6:])),
    "EXIF with a JPEG's prefix": png_of(SHADES, 8, 2, before=chunk(b"eXIf", exif(6))),
    "big-endian EXIF": save("JPEG", exif=exif(8, ">")),
    "an unknown orientation": save("JPEG", exif=exif(9)),
    "XMP": save("JPEG", xmp=b'<x tiff:Orientation="6"/>'),
    "EXIF and XMP": save("JPEG", exif=exif(1), xmp=b'<x tiff:Orientation="6"/>'),
    "grey JPEG": save("JPEG", "L"),
    "CMYK": save("JPEG", "CMYK"),
    "RGB JPEG": save("JPEG", keep_rgb=True),
    "progressive": save("JPEG", progressive=True),
    "restarts": save("JPEG", restart_marker_blocks=2),
    "a thumbnail": save("JPEG", comment=JPEG),
    "bytes after a JPEG": JPEG + b"\xff\xda video",
    "bytes after a PNG": PNG + b"more",
    **{f"subsampling {n}": save("JPEG", subsampling=n) for n in range(3)},
}
# Those from 41 x 26 on lie on both sides of where Pillow changes the order of its passes.
SIZES = [(1, 1), (1, 90), (90, 1), (7, 5), (40, 24), (40, 61), (333, 24), (211, 157), (2, 4000)]
SIZES += [(41, 26), (41, 27), (26, 41), (27, 41), (30, 25)]


@contextmanager
def puppet_server(image_format=FORMAT):
    with (
        puppet_worker(TEMPLATE, CONTEXT, image_format) as puppet,
        router([puppet.address], "--max-request-bytes", 40 << 20) as server,
    ):
        puppet.say("Seen.")
        yield puppet, server
        assert [line for line in server.process.lines if "lib" in line or "JPEG" in line] == []


@pytest.fixture(scope="module")
def rig():
    with puppet_server() as rig:
        yield rig


def showing(*files, content="What?", role="user", **fields):
    return [{"role": role, "content": content, "images": files, **fields}]


def pixels_sent(puppet):
    return [image.pixels for image in puppet.requests[-1].images]


def url_part(url, **fields):
    return {"type": "image_url", "image_url": {"url": url, **fields}}


def data_url(file):
    return "data:image/png;base64," + base64.b64encode(file).decode()


def test_every_kind_of_file_gives_pillows_pixels(rig):
    puppet, server = rig
    for name, file in FILES.items():
        ask(server, messages=showing(file))
        assert pixels_sent(puppet) == [pillow_pixels(file)], name


@pytest.mark.parametrize("resample", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_every_size_and_orientation_gives_pillows_pixels(resample):
    image_format = FORMAT | {"bicubic": resample == Image.Resampling.BICUBIC}
    with puppet_server(image_format) as (puppet, server):
        for size in SIZES:
            files = [save("PNG", size=size, exif=exif(code)) for code in range(1, 9)]
            ask(server, messages=showing(*files))
            expected = [pillow_pixels(file, resample=resample) for file in files]
            assert pixels_sent(puppet) == expected, size


def test_images_stand_before_the_text_and_count_as_tokens(rig):
    puppet, server = rig
    assert server.text_model.Info(pb.InfoRequest(), timeout=HANG_GUARD).accepts_images
    messages = [*showing(PNG, JPEG), {"role": "assistant", "content": "So."}, *showing(JPEG)]
    answer = ask(server, messages=messages)
    assert puppet.prompt() == f"[user]{SPELLED * 2}What?[assistant]So.[user]{SPELLED}What?"
    assert pixels_sent(puppet) == [pillow_pixels(file) for file in (PNG, JPEG, JPEG)]
    request = puppet.requests[-1]
    assert [image.position for image in request.images] == [9, 18, 52]
    assert answer[-1].metrics.prompt_tokens == len(request.prompt)
    tokenized = server.text_model.Tokenize(pb.TokenizeRequest(messages=messages))
    assert tokenized.ids == request.prompt


def test_openai_parts_keep_their_order(rig):
    puppet, server = rig
    first, second, last = ({"type": "text", "text": words} for words in ("Is é", "this", "that?"))
    content = [first, second, url_part(data_url(PNG), detail="low"), last, url_part(data_url(JPEG))]
    messages = [{"role": "user", "content": content}]
    with openai_client(server, strict=True) as client:
        answer = client.chat.completions.create(model="puppet", messages=messages)
    assert answer.choices[0].message.content == "Seen."
    assert puppet.prompt() == f"[user]Is é\nthis{SPELLED}that?{SPELLED}"
    assert pixels_sent(puppet) == [pillow_pixels(PNG), pillow_pixels(JPEG)]
    prompt = list(puppet.requests[-1].prompt)
    assert answer.usage.prompt_tokens == len(prompt)
    assert post(server, "/tokenize", {"messages": messages}).json()["tokens"] == prompt


def test_data_urls_in_their_usual_spellings(rig):
    puppet, server = rig
    file = PNG + bytes((1 - len(PNG)) % 3)  # So that it is padded.
    urls = [
        data_url(file).rstrip("="),
        "data:image/jpg;base64," + base64.encodebytes(file).decode().replace("\n", "\r\n"),
        "DATA:;BASE64," + base64.urlsafe_b64encode(file).decode(),
        " data:image/png;name=a.png;base64, " + quote(base64.b64encode(file), safe=""),
    ]
    content = [*map(url_part, urls), {"type": "image_url", "image_url": data_url(file)}]
    with openai_client(server) as client:
        client.chat.completions.create(model="", messages=[{"role": "user", "content": content}])
    assert pixels_sent(puppet) == [pillow_pixels(PNG)] * 5


def test_bad_parts_are_refused_by_name(rig):
    _, server = rig
    cases = [
        (url_part(f"{server.http_url}/cat.png"), 400, r"url must be a data URL.*fetches nothing"),
        (url_part("cat.png"), 400, r"content\[0\].image_url.url must be a data URL"),
        (url_part("data:image/png,abc"), 400, "base64,"),
        (url_part("data:image/png;base64,a*bc"), 400, "not hold valid base64"),
        (url_part(data_url(PNG), detail="fine"), 400, "image_url.detail must be"),
        ({"type": "image_url", "image_url": {}}, 400, "image_url.url is required"),
        ({"type": "image_url"}, 400, "image_url is required"),
        (url_part(data_url(PNG[:-20])), 400, r"messages\[0\].images\[0\]: the PNG is truncated"),
        (url_part(data_url(png(9000, 9000, b""))), 413, "9000 x 9000"),
    ]
    with openai_client(server) as client:
        for part, status, complaint in cases:
            with pytest.raises(openai.APIStatusError, match=complaint) as error:
                messages = [{"role": "user", "content": [part]}]
                client.chat.completions.create(model="", messages=messages)
            assert error.value.status_code == status


def jpeg_with_frame(marker=0xC0, bits=8, height=37, width=53):
    at = JPEG.index(b"\xff\xc0")
    frame = struct.pack(">BBHBHH", 0xFF, marker, 17, bits, height, width)
    return JPEG[:at] + frame + JPEG[at + len(frame) :]


BAD, LARGE = Code.INVALID_ARGUMENT, Code.RESOURCE_EXHAUSTED
LAST_SCAN = FILES["progressive"][FILES["progressive"].rindex(b"\xff\xda") : -2]
SHORT_OF_ROWS = png(8192, 8192, bytes(10))  # Only decoding finds its fault.
BAD_FILES = [
    (b"", BAD, "the image is empty"),
    (base64.b64encode(PNG), BAD, "must be a PNG or a JPEG"),
    (save("GIF"), BAD, "not GIF"),
    (save("WEBP"), BAD, "not WebP"),
    (PNG[:200] + bytes(4) + PNG[204:], BAD, "the PNG is corrupt"),
    (SHORT_OF_ROWS, BAD, "the PNG is corrupt"),
    (png(4, 4, bytes(20), depth=3), BAD, "the PNG is corrupt"),
    (png(1, 1, bytes(2) + noise(50000).astype(np.uint8).tobytes() * 8), BAD, "far more data"),
    (png(0, 4, b""), BAD, "has no pixels"),
    (png(16385, 1, b""), LARGE, "16385 x 1 pixels, over the limit of 16384"),
    (png(8192, 8193, b""), LARGE, "or 67108864 in all"),
    (png(2**32 - 1, 2**32 - 1, b""), LARGE, "4294967295 x 4294967295"),
    (JPEG[:-300] + JPEG[-2:], BAD, "the JPEG is corrupt"),
    (jpeg_with_frame(height=8000, width=8000), BAD, "the JPEG is corrupt"),
    (jpeg_with_frame(width=65535), LARGE, "65535 x 37"),
    (jpeg_with_frame(bits=12), BAD, "8 bits a sample"),
    (jpeg_with_frame(marker=0xC9), BAD, "Huffman"),
    (FILES["progressive"][:-2] + LAST_SCAN * 60 + b"\xff\xd9", LARGE, "64 scans"),
    *[(file[:n], BAD, "is truncated") for file in (PNG, JPEG) for n in (8, 20, 21, 700, -2, -1)],
]


def test_bad_files_are_refused_by_name(rig):
    puppet, server = rig
    requests = len(puppet.requests)
    for file, code, complaint in [*BAD_FILES, (PNG + bytes(32 << 20), LARGE, "33554432")]:
        got, message = refusal(ask, server, messages=[*showing(), *showing(PNG, JPEG, file)])
        assert (got, message.partition(": ")[0]) == (code, "messages[1].images[2]"), complaint
        assert complaint in message
    assert len(puppet.requests) == requests


def test_bad_requests_are_refused_before_any_image_is_decoded(rig):
    _, server = rig
    file = SHORT_OF_ROWS
    for messages, code, complaint in [
        (showing(file, b"GIF89a"), BAD, "images[1]"),
        (showing(*[file] * 5), LARGE, "images[4]: with it the request's images have 335544320"),
        (showing(file, *[PNG] * 64), LARGE, "65 images, over the limit of 64"),
        (showing(file, *[PNG] * 50), BAD, f"the context holds {CONTEXT}"),
        (showing(file, content="an <image>"), BAD, "messages[0].content spells <image>"),
        (showing(file, content="a <patch>"), BAD, "messages[0].content spells <patch>"),
        (showing(file, role="system"), BAD, "wrote <image> 0 times for 1 images"),
        (showing(file, role="system") + showing(content="<image>"), BAD, "spells <image>"),
        (showing(file, image_offsets=[6]), BAD, "image_offsets"),
        (showing(file, image_offsets=[0, 0]), BAD, "image_offsets"),
        (showing(file, file, image_offsets=[2, 1]), BAD, "image_offsets"),
        (showing(file, content="é", image_offsets=[1]), BAD, "image_offsets"),
    ]:
        got, message = refusal(ask, server, messages=messages)
        assert got == code and complaint in message, message


def test_more_choices_than_have_room_for_their_pixels_are_refused_for_good():
    url = "data:image/png;base64," + base64.b64encode(PNG).decode()
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    with (
        puppet_worker(TEMPLATE, CONTEXT, FORMAT) as puppet,
        router([puppet.address], "--max-bulk-bytes", 4 * 40 * 24 * 3) as server,
    ):
        puppet.say("Seen.")
        create = openai_client(server).chat.completions.create
        with pytest.raises(openai.APIStatusError, match=r"n is 5, .*--max-bulk-bytes") as refusal:
            create(model="", messages=messages, n=5)
        assert (refusal.value.status_code, refusal.value.param) == (413, "n")
        assert len(create(model="", messages=messages, n=4).choices) == 4


def test_more_choices_than_can_wait_with_their_files_are_refused_for_good(rig):
    _, server = rig
    url = "data:image/png;base64," + base64.b64encode(PNG + bytes(2 << 20)).decode()
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    create = openai_client(server).chat.completions.create
    with pytest.raises(openai.APIStatusError, match=f"n is 64, .* limit of {128 << 20}") as error:
        create(model="", messages=messages, n=64)
    assert (error.value.status_code, error.value.param) == (413, "n")
    assert len(create(model="", messages=messages, n=63).choices) == 63


def test_without_images_their_tokens_are_like_any_other(rig):
    puppet, server = rig
    ask(server, messages=showing(content="<image><patch>"))
    assert (puppet.prompt(), pixels_sent(puppet)) == ("[user]<image><patch>", [])


def test_a_stream_that_moves_takes_its_images_along():
    with (
        puppet_worker(TEMPLATE, CONTEXT, FORMAT) as one,
        puppet_worker(TEMPLATE, CONTEXT, FORMAT) as other,
        router([one.address, other.address], "--worker-timeout", 1) as server,
    ):
        one.say("Se", end=False)
        other.say("Se", end=False)
        stream = start(server, messages=showing(PNG))
        head = next(stream)
        lost, heir = (one, other) if one.requests else (other, one)
        heir.say("Seen.")
        lost.silent = True
        wait_until(lambda: heir.requests, "it moves")
        assert text([head, *stream]) == "Seen."
        assert heir.requests[0].generated
        assert heir.requests[0].images == lost.requests[0].images
        assert pixels_sent(heir) == [pillow_pixels(PNG)]


def test_chat_shows_files_with_the_first_message(rig, tmp_path):
    puppet, server = rig
    (tmp_path / "a.png").write_bytes(PNG)
    (tmp_path / "b.jpg").write_bytes(JPEG)
    (tmp_path / "c.gif").write_bytes(b"GIF89a")
    chat = ("chat", "--grpc", server.address, "--image", tmp_path / "a.png", "--image")
    assert run(*chat, tmp_path / "b.jpg", input="Hi\nMore\n").stdout == "Seen.\nSeen.\n"
    assert puppet.prompt() == f"[user]{SPELLED * 2}Hi[assistant]Seen.[user]More"
    assert pixels_sent(puppet) == [pillow_pixels(PNG), pillow_pixels(JPEG)]
    assert "c.gif: the image must be a PNG" in run(*chat, tmp_path / "c.gif", input="").stderr
