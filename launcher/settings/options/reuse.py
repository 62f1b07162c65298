"""Options for saved conversations, and for speculative decoding."""

from launcher.settings.kinds import Integer, ListOf, Number, PathText, Switch
from launcher.settings.option import AtSwap, Fate, Group, Option

RAM_CACHE = Option(
    key="ramcache",
    kind=Integer(-1),
    default=-1,
    group=Group.MODEL,
    label="Saved conversations in RAM (MiB)",
    form_help="RAM for the prompt cache, which saves idle conversations so that they resume "
    "quickly. With 0, none are saved in RAM or on disk.",
    when_unset="automatic",
    help="How many MiB of RAM the prompt cache may use for saved conversations and checkpoints. "
    "-1 is automatic. With 0, none are saved in RAM or on disk.",
    aliases=("--cache-ram",),
    machine_specific=True,
    at_swap=AtSwap.KEPT,
)
DISK_CACHE = Option(
    key="diskcache",
    kind=Integer(0),
    default=4096,
    group=Group.MODEL,
    label="Saved conversations on disk (MiB)",
    help="How many MiB of disk the prompt cache may use, so that long conversations resume "
    "quickly after a restart. 0 turns this off.",
    at_swap=AtSwap.KEPT,
)
CACHE_REUSE = Option(
    key="cachereuse",
    kind=Integer(0, bare=64, when_true=64),
    default=0,
    group=Group.MODEL,
    label="Reuse text after an insertion (tokens)",
    is_common=True,
    form_help="Reuse the KV cache for the text after a changed lorebook entry. This is faster, "
    "but can change the reply. Try 64.",
    when_unset="off",
    help="When a lorebook changes text near the top of a prompt, reuse the KV cache for later "
    "passages of at least N tokens. This is faster, but can change the reply.",
    aliases=("--cache-reuse",),
    since_release=2,
)
SMART_CACHE = Option(
    key="smartcache",
    kind=Integer(bare=1, when_true=1),
    default=0,
    group=Group.MODEL,
    help="Pannier saves idle conversations without this option. See --ramcache.",
    fate=Fate.ACCEPTED,
)
NO_SPECULATION = Option(
    key="nospeculation",
    kind=Switch(),
    default=False,
    group=Group.MODEL,
    label="Speculative decoding",
    is_inverted=True,
    is_common=True,
    form_help="Speed up replies by checking several draft tokens at once. Turn it off if a seed "
    "must always give the same reply.",
    help="Turn speculative decoding off, so that the reply for a seed never depends on timing. "
    "To repeat a reply exactly, add --nofastforward too.",
)
DRAFT_MODEL = Option(
    key="draftmodel",
    kind=PathText(),
    default="",
    group=Group.MODEL,
    label="Draft model",
    is_common=True,
    help="A small model for speculative decoding. It must have the same vocabulary as the main "
    "model, which checks its draft tokens.",
    aliases=("--model-draft", "-md"),
)
DRAFT_TOKENS = Option(
    key="draftamount",
    kind=Integer(),
    default=8,
    group=Group.MODEL,
    label="Longest draft",
    help="The most tokens that the draft model proposes at once. Values outside 1 to 16 are "
    "brought into that range.",
    aliases=("--draft-max", "--draft-n"),
)
DRAFT_GPU_LAYERS = Option(
    key="draftgpulayers",
    kind=Integer(),
    default=999,
    group=Group.MODEL,
    label="Draft model's GPU layers",
    help="0 keeps the draft model on the CPU. Any other number puts all of it on one GPU.",
    aliases=("--gpu-layers-draft", "--n-gpu-layers-draft", "-ngld"),
    machine_specific=True,
)
DRAFT_SPLIT: Option[tuple[float, ...] | None] = Option(
    key="draftgpusplit",
    kind=ListOf(Number()),
    default=None,
    group=Group.MODEL,
    help="The draft model is not split.",
    fate=Fate.ACCEPTED,
    machine_specific=True,
)
