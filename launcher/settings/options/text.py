"""Options for the model, its context and its replies."""

from launcher.settings.kinds import Choice, Integer, ListOf, Number, PathText, Switch, Text
from launcher.settings.option import AtSwap, Fate, Group, OldKey, Option, Wins
from launcher.settings.structured import (
    FileOrObject,
    FirstPath,
    JsonObject,
    MetadataOverrides,
    RopeNumbers,
)

MODEL = Option(
    key="model_param",
    kind=FirstPath(),
    default="",
    group=Group.MODEL,
    label="Model",
    is_common=True,
    help="The GGUF file to run.",
    key_is_flag=False,
    aliases=("--model", "-m"),
    old_keys=(OldKey("model", wins=Wins.IF_UNSET, flags=()),),
)
CONTEXT = Option(
    key="contextsize",
    kind=Integer(256, 2**21),
    default=8192,
    group=Group.MODEL,
    label="Context size",
    is_common=True,
    when_unset="automatic",
    help="The context size: how many tokens the model keeps in view. More needs more memory for "
    "the KV cache. By default it is as many as fit, up to 32768.",
    aliases=("--ctx-size", "-c"),
)
NO_PREFIX_REUSE = Option(
    key="nofastforward",
    kind=Switch(),
    default=False,
    group=Group.MODEL,
    label="Prompt reuse",
    is_inverted=True,
    form_help="Reuse the KV cache, so that only the new part of a prompt is processed.",
    help="Turn prompt reuse off, and process every prompt from its start.",
)
FULL_WINDOW_CACHE = Option(
    key="noswa",
    kind=Switch(),
    default=False,
    group=Group.MODEL,
    label="Full-size SWA cache",
    form_help="Give models with sliding-window attention (SWA) a full-size KV cache, which needs "
    "more memory.",
    help="Give models with sliding-window attention (SWA) a full-size KV cache, which needs more "
    "memory. --useswa keeps the smaller one.",
    aliases=("--swa-full",),
    old_keys=(OldKey("useswa", convert=lambda compact: not compact),),
)
ROPE = Option(
    key="ropeconfig",
    kind=RopeNumbers(),
    default=(0.0, 10000.0),
    group=Group.MODEL,
    label="RoPE scale and base",
    when_unset="automatic",
    help="The RoPE frequency scale, followed by the base. A scale of 0 is automatic.",
)
TRAINED_CONTEXT = Option(
    key="overridenativecontext",
    kind=Integer(256, special=0),
    default=0,
    group=Group.MODEL,
    label="Trained context",
    when_unset="the model's",
    help="Scale RoPE as if the model had been trained on this context.",
)
LORA: Option[tuple[str, ...] | None] = Option(
    key="lora",
    kind=ListOf(PathText(), split_text=False),
    default=None,
    group=Group.MODEL,
    label="LoRA adapter",
    is_common=True,
    help="A GGUF LoRA adapter. Only the first file is applied.",
)
LORA_STRENGTH = Option(
    key="loramult",
    kind=Number(),
    default=1.0,
    group=Group.MODEL,
    label="LoRA strength",
    help="How strongly the LoRA adapter is applied.",
)
ACTIVE_EXPERTS = Option(
    key="moeexperts",
    kind=Integer(-1),
    default=-1,
    group=Group.MODEL,
    label="Active experts",
    form_help="How many experts work on each token.",
    when_unset="the model's",
    help="How many experts work on each token. -1 keeps the model's number.",
)
NO_BOS = Option(
    key="nobostoken",
    kind=Switch(),
    default=False,
    group=Group.MODEL,
    label="BOS token",
    is_inverted=True,
    form_help="Begin prompts with the BOS token, if the model wants one.",
    help="Do not put the BOS token before prompts.",
)
METADATA_OVERRIDES = Option(
    key="overridekv",
    kind=MetadataOverrides("NAME=TYPE:VALUE"),
    default="",
    group=Group.MODEL,
    label="Metadata overrides",
    help="Override values in the model's GGUF metadata. Separate the overrides with commas.",
    aliases=("--override-kv",),
)
NO_SHIFT = Option(
    key="noshift",
    kind=Switch(),
    default=False,
    group=Group.MODEL,
    label="Context shift",
    is_inverted=True,
    is_common=True,
    form_help="When a client drops old text from a full context, reuse the KV cache for the rest. "
    "This is faster, but can change the reply.",
    help="Turn context shift (KoboldCpp's ContextShift) off. When a client drops old text, the "
    "rest is then processed again, which is slower but exact.",
    aliases=("--no-context-shift",),
)
SMART_CONTEXT = Option(
    key="smartcontext",
    kind=Switch(),
    default=False,
    group=Group.MODEL,
    help="This was an older way to trim prompts. Context shift replaces it.",
    fate=Fate.ACCEPTED,
)
WINDOW_PADDING = Option(
    key="swapadding",
    kind=Integer(),
    default=0,
    group=Group.MODEL,
    help="This engine sizes the sliding-window cache itself.",
    fate=Fate.ACCEPTED,
)

DEFAULT_REPLY = Option(
    key="defaultgenamt",
    kind=Integer(1),
    default=1024,
    group=Group.CHAT,
    label="Default reply length",
    is_common=True,
    when_unset="automatic",
    help="The reply length in tokens for requests that set none. It is limited to half the "
    "context.",
    at_swap=AtSwap.KEPT,
)
REPLY_LIMIT = Option(
    key="genlimit",
    kind=Integer(),
    default=0,
    group=Group.CHAT,
    label="Longest reply",
    when_unset="no limit",
    help="Limit every reply to this many tokens. 0 means no limit. It also sets the reply length "
    "for --prompt and --benchmark, which is otherwise 100.",
    aliases=("--promptlimit",),
    at_swap=AtSwap.KEPT,
)
REQUEST_DEFAULTS = Option(
    key="gendefaults",
    kind=JsonObject(),
    default={},
    koboldcpp_default="",
    group=Group.CHAT,
    label="Default samplers",
    is_common=True,
    form_help="These samplers apply to requests that do not set them. Most clients send their own.",
    help="Default values for samplers and other request fields, as a JSON object. They apply "
    "where a request does not set them.",
    old_keys=(OldKey("sdgendefaults"),),
)
OVERWRITE_REQUESTS = Option(
    key="gendefaultsoverwrite",
    kind=Switch(),
    default=False,
    group=Group.CHAT,
    label="Force the default samplers",
    form_help="Use the default samplers even if a request sets its own.",
    help="Make --gendefaults override the fields that a request sets.",
)
CHAT_TEMPLATE = Option(
    key="jinjatemplate",
    kind=PathText(),
    default="",
    group=Group.CHAT,
    label="Chat template",
    is_common=True,
    when_unset="the model's",
    help="A Jinja chat template to use in place of the model's.",
    aliases=("--chat-template-file",),
)
TEMPLATE_VARIABLES = Option(
    key="jinja_kwargs",
    kind=JsonObject(),
    default={},
    koboldcpp_default="",
    group=Group.CHAT,
    label="Template variables",
    help="Extra variables for the chat template.",
    aliases=("--jinja-kwargs", "--jinjakwargs", "--chat-template-kwargs"),
)
THINKING = Option(
    key="jinjathink",
    kind=Choice(("default", "true", "false"), {"1": "true", "0": "false"}),
    default="default",
    group=Group.CHAT,
    label="Thinking",
    is_common=True,
    named_values={
        "default": "As the model prefers",
        "true": "Think before answering",
        "false": "Answer at once",
    },
    form_help="This applies to models that can reason before they answer.",
    help="Turn a reasoning model's thinking on or off, by setting enable_thinking in its chat "
    "template.",
)
ADAPTER: Option[object] = Option(
    key="chatcompletionsadapter",
    kind=FileOrObject(),
    default="AutoGuess",
    group=Group.CHAT,
    label="Chat adapter",
    when_unset="the model's template",
    help="Instruct tags to use in place of the template's: a JSON file or object, or one of "
    "Alpaca, ChatML, Llama-3, Phi-3 and Gemma-3.",
)
JINJA = Option(
    key="jinja",
    kind=Switch(),
    default=False,
    group=Group.CHAT,
    label="Always use the template",
    help="Format chats with the template even if an adapter is set.",
)
GUIDANCE = Option(
    key="enableguidance",
    kind=Switch(),
    default=False,
    group=Group.CHAT,
    label="Negative prompts",
    help="Obey a request's negative_prompt. A request that has one can use only half the context.",
)
JINJA_TOOLS = Option(
    key="jinja_tools",
    kind=Switch(),
    default=False,
    group=Group.CHAT,
    help="Pannier always uses the chat template for tools, if the template supports them.",
    aliases=("--jinja-tools", "--jinjatools"),
    fate=Fate.ACCEPTED,
)
BANNED_PHRASES: Option[tuple[str, ...] | None] = Option(
    key="bantokens",
    kind=ListOf(Text("PHRASE"), most=768, split_text=False),
    default=None,
    group=Group.CHAT,
    label="Banned phrases",
    help="Keep these words and phrases out of every reply.",
    at_swap=AtSwap.KEPT,
)
