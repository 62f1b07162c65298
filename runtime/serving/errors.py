"""Why a request is not served, although nothing has failed."""

from runtime.errors import BadRequest, PannierError
from runtime.roles import Role

_SHOWN_CHARACTERS = 100


class Busy(PannierError):
    def __init__(
        self,
        cause: str = "The server is busy.",
        remedy: str = "Try again shortly, or raise --multiuser.",
    ) -> None:
        super().__init__(cause, remedy)


class Unloaded(PannierError):
    def __init__(self) -> None:
        super().__init__("No model is loaded.", "Load one with /api/admin/reload_config.")


class NoModelForRole(PannierError):
    def __init__(self, role: Role) -> None:
        super().__init__(
            f"This server has no {role.title}.",
            f"Start Pannier with --{role.option_key} FILE. If you did, its log says why that file "
            "was left out.",
        )


class UnknownModel(BadRequest):
    def __init__(self, name: str, role: Role | None = None) -> None:
        super().__init__(
            "model",
            _none_named(name, role),
            "/v1/models and /api/tags list its models, and pannier pull downloads one.",
        )


class DanglingAlias(UnknownModel):
    def __init__(self, alias: str, target: str, role: Role | None) -> None:
        problem = f"{alias!r} is an alias of {target!r}. {_none_named(target, role)}"
        BadRequest.__init__(self, "model", problem, "Correct --alias.")


class NotListed(BadRequest):
    """A client has named a file that is not on offer."""


class BrokenModel(BadRequest):
    """Its words are of the owner's files alone, so the log may give them."""

    def __init__(self, listed_name: str, error: PannierError) -> None:
        super().__init__("model", f"{listed_name} cannot run. {error.cause}", error.remedy)


class NotOnTheHub(PannierError):
    """A client has asked to pull what cannot be downloaded."""


class ContextOverflow(BadRequest):
    """Agents know this one by its words and its code, and then shorten the chat themselves."""

    def __init__(self, tokens: int, room: int) -> None:
        super().__init__(
            "messages",
            f"prompt is too long: {tokens} tokens > {room} maximum. "
            "This exceeds the model's maximum context length.",
            "Shorten the conversation, or raise --contextsize.",
        )


def _none_named(name: str, role: Role | None) -> str:
    return (
        f"This server has no {role.title if role else 'model'} named {name[:_SHOWN_CHARACTERS]!r}."
    )
