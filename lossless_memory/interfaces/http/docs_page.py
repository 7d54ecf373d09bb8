"""The OpenAPI document as one HTML page, which loads nothing and runs no script."""

import json
from collections.abc import Iterable, Iterator
from html import escape

from lossless_memory.adapter import Json

_STYLE = (
    ":root{color-scheme:light dark}body{font:16px/1.5 system-ui;max-width:54rem;margin:2rem auto;"
    "padding:0 1rem}h3{font-family:monospace;margin-top:2rem}table{border-collapse:collapse;"
    "width:100%}td,th{border-top:1px solid #8884;padding:.3rem .6rem;text-align:left}"
)


def page(openapi: Json) -> str:
    title, summary = escape(openapi["info"]["title"]), escape(openapi["info"]["summary"])
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width">',
            f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
            f'<p>{summary} For generators, there is <a href="openapi.json">openapi.json</a>.</p>',
            "<h2>Routes</h2>",
            *_routes(openapi["paths"]),
            "<h2>Bodies</h2>",
            *_bodies(openapi["components"]["schemas"]),
        ]
    )


def _routes(paths: Json) -> Iterator[str]:
    for path, methods in paths.items():
        for method, route in methods.items():
            yield f"<h3>{method.upper()} {escape(path)}</h3><p>{escape(route['description'])}</p>"
            parameters = route.get("parameters", ())
            yield _table((each["name"], each["schema"], each["required"]) for each in parameters)
            bodies = {"Send": route["requestBody"]} if "requestBody" in route else {}
            for label, body in (bodies | route["responses"]).items():
                for media_type, content in body["content"].items():
                    shape = _type(content["schema"]) if "schema" in content else media_type
                    yield f"<div>{label}: {shape}</div>"


def _bodies(schemas: Json) -> Iterator[str]:
    for name, schema in schemas.items():
        yield f'<h3 id="{name}">{name}</h3><p>{escape(schema.get("description", ""))}</p>'
        fields, required = schema["properties"].items(), schema.get("required", ())
        yield _table((field, each, field in required) for field, each in fields)


def _table(fields: Iterable[tuple[str, Json, bool]]) -> str:
    rows = "".join(
        f"<tr><td><code>{escape(name)}</code><td>{_type(schema)}"
        f"<td>{'required' if required else escape(json.dumps(schema.get('default')))}"
        f"<td>{escape(schema.get('description', ''))}"
        for name, schema, required in fields
    )
    return rows and f"<table><tr><th>Name<th>Type<th>Default<th>Meaning{rows}</table>"


def _type(schema: Json) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    return f"list of {_type(schema['items'])}" if "items" in schema else str(schema["type"])
