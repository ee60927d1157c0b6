"""`collcheck schema`: the JSON Schema of report.json."""

import click
import msgspec

from collcheck.results.model import SCHEMA, Report


@click.command("schema")
def command() -> int:
    """Print the JSON Schema of report.json."""
    heading = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"collcheck report, schema {SCHEMA}",
    }
    schema = msgspec.json.encode(heading | msgspec.json.schema(Report))
    click.echo(msgspec.json.format(schema, indent=1).decode())
    return 0
