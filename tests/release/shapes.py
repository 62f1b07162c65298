"""The keys and types of a JSON value, which later releases may only add to."""

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
# These depend on the machine, or are keyed by tokens.
_OPAQUE = ("notices", "logprobs.top_logprobs[]")


def shape_of(value, path="$"):
    """Such as {"$.results[].text string"}."""
    found = {f"{path} {_TYPES.get(type(value), 'number')}"}
    if path.endswith(_OPAQUE):
        return found
    if isinstance(value, dict):
        return found.union(*(shape_of(each, f"{path}.{key}") for key, each in value.items()))
    if isinstance(value, list):
        return found.union(*(shape_of(each, f"{path}[]") for each in value))
    return found


def lost(released, today):
    """A key that was null may now hold anything."""
    were_null = {f"{line.rpartition(' ')[0]} null" for line in today}
    return sorted({*released} - {*today} - were_null)
