"""How each family of models writes its tool calls."""

from runtime.chat.families import harmony, hermes, lfm2, llama3, mistral, qwen_xml
from runtime.chat.families.family import Family

# The first that recognises a template is its family.
_FAMILIES = (
    harmony.FAMILY,
    qwen_xml.FAMILY,
    hermes.FAMILY,
    lfm2.FAMILY,
    llama3.FAMILY,
    *mistral.FAMILIES,
)


def family_of(template: str) -> Family | None:
    """None for a template that knows no tools, or writes them in a way that we cannot read."""
    return next((family for family in _FAMILIES if family.recognises(template)), None)
