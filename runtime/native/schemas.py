"""JSON schemas as grammars."""

from llama_cpp.llama_grammar import json_schema_to_gbnf

from runtime.protocol import ConvertSchema, Unworkable


def convert(job: ConvertSchema) -> str | Unworkable:
    try:
        return str(json_schema_to_gbnf(job.schema_json))
    # It checks a schema only by using it.
    except Exception as error:
        return Unworkable(f"{type(error).__name__}: {str(error)[:200]}", refused=True)
