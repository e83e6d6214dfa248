import csv
import io
import json


def csv_rows(response):
    assert response.streaming
    body = response.getvalue().decode()
    assert body.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(body[1:], newline="")))


def json_rows(response):
    assert response.streaming
    return [json.loads(line) for line in response.getvalue().splitlines()]
