"""Options for the models that run beside the text model."""

from launcher.settings.kinds import Integer, PathText, Switch
from launcher.settings.option import Group, Option

PROJECTOR = Option(
    key="mmproj",
    kind=PathText(),
    default="",
    group=Group.COMPANIONS,
    label="Vision projector",
    is_common=True,
    help="The model's mmproj file, with which it sees images.",
)
PROJECTOR_IN_RAM = Option(
    key="mmprojcpu",
    kind=Switch(),
    default=False,
    group=Group.COMPANIONS,
    label="Projector on the CPU",
    help="Leave the GPU to the text model. Images then take longer.",
    aliases=("--no-mmproj-offload",),
)
IMAGE_SIDE = Option(
    key="visionmaxres",
    kind=Integer(),
    default=1024,
    group=Group.COMPANIONS,
    label="Longest image side",
    help="Images are scaled down until their longer side has this many pixels. Values outside 512 "
    "to 2048 are brought into that range.",
)
LEAST_IMAGE_TOKENS = Option(
    key="visionmintokens",
    kind=Integer(),
    default=-1,
    group=Group.COMPANIONS,
    label="Fewest image tokens",
    when_unset="the projector's",
    help="The fewest tokens for an image, where the projector can vary that. Without "
    "--visionmaxtokens, every image gets this many.",
    aliases=("--image-min-tokens",),
)
MOST_IMAGE_TOKENS = Option(
    key="visionmaxtokens",
    kind=Integer(),
    default=-1,
    group=Group.COMPANIONS,
    label="Most image tokens",
    when_unset="the projector's",
    help="The most tokens for an image, where the projector can vary that. Without "
    "--visionmintokens, every image gets this many.",
    aliases=("--image-max-tokens",),
)
EMBEDDER = Option(
    key="embeddingsmodel",
    kind=PathText(),
    default="",
    group=Group.COMPANIONS,
    label="Embeddings model",
    is_common=True,
    help="A GGUF model for the embeddings routes, with or without a text model.",
)
RERANKER = Option(
    key="rerankmodel",
    kind=PathText(),
    default="",
    group=Group.COMPANIONS,
    label="Reranker",
    is_common=True,
    help="A GGUF model for /v1/rerank, with or without a text model.",
    since_release=2,
)
EMBEDDER_CONTEXT = Option(
    key="embeddingsmaxctx",
    kind=Integer(),
    default=4096,
    group=Group.COMPANIONS,
    label="Longest text to embed",
    help="The most tokens that the embeddings model or reranker reads of one text, up to its own "
    "limit. 0 means the same as --contextsize.",
)
EMBEDDER_ON_GPU = Option(
    key="embeddingsgpu",
    kind=Switch(),
    default=False,
    group=Group.COMPANIONS,
    label="Embeddings on the GPU",
    help="Put the embeddings model and reranker on a GPU, which leaves less for the text model.",
)
