"""Images and PDFs with QR codes and text in them."""

import base64
import io

import segno
from PIL import Image, ImageDraw, ImageFont


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def qr_code(content, kind="png", **options):
    segno.make_qr(content).save(file := io.BytesIO(), kind, **{"scale": 4} | options)
    return file.getvalue()


def poster(text="", code=None, size=(900, 600)):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text((30, 30), text, "black", ImageFont.load_default(26), spacing=12)
    if code:
        image.paste(Image.open(io.BytesIO(qr_code(code))), (300, 300))
    return image


def data_uri(content):
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"
