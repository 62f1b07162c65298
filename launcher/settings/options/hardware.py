"""Options for GPUs, threads and memory."""

from launcher.settings.kinds import Choice, Integer, ListOf, Number, Switch, Text
from launcher.settings.option import AtSwap, Fate, Group, OldKey, Option, Wins
from launcher.settings.structured import CudaWords, TensorOverrides
from runtime.host.stalls import DEFAULT_TIMEOUT_S

MAX_GPUS = 16
# ggml's own limit.
MAX_THREADS = 512
# The words of --usecuda that set another option: its key, and the value that they give it.
CUDA_WORDS = {
    "lowvram": ("lowvram", True),
    "nommq": ("nommq", True),
    "rowsplit": ("splitmode", "row"),
}


def _cuda_word(word: str) -> tuple[OldKey, ...]:
    def convert(words: tuple[str, ...]) -> object:
        return CUDA_WORDS[word][1] if word in words else None

    return tuple(
        OldKey(key, CudaWords(), convert, Wins.ALWAYS, flags=()) for key in ("usecuda", "usecublas")
    )


CUDA: Option[tuple[str, ...] | None] = Option(
    key="usecuda",
    kind=CudaWords(),
    default=None,
    group=Group.HARDWARE,
    label="CUDA or ROCm",
    is_common=True,
    help="Run on GPUs with CUDA, or with ROCm if you built the engine for it. Give a number to use "
    "only that GPU. With --tensor_split, the number chooses the main GPU instead.",
    aliases=("--usecublas", "--usehipblas"),
    old_keys=(OldKey("usecublas", flags=()),),
    machine_specific=True,
)
VULKAN: Option[tuple[int, ...] | None] = Option(
    key="usevulkan",
    kind=ListOf(Integer(0, MAX_GPUS - 1), least=0, most=MAX_GPUS),
    default=None,
    group=Group.HARDWARE,
    label="Vulkan",
    help="Run on GPUs with Vulkan. Give numbers to use only those GPUs.",
    machine_specific=True,
)
CPU_ONLY = Option(
    key="usecpu",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="CPU only",
    help="Run on the CPU only, and use no GPU.",
    old_keys=(OldKey("noblas", convert=lambda on: on or None, wins=Wins.ALWAYS),),
    machine_specific=True,
)
DEVICES = Option(
    key="device",
    kind=Text("NAMES"),
    default="",
    group=Group.HARDWARE,
    label="GPUs to use",
    when_unset="automatic",
    help="The GPUs to use, such as CUDA0,CUDA2, or none. pannier devices lists their names.",
    aliases=("-dev",),
    machine_specific=True,
)
GPU_LAYERS = Option(
    key="gpulayers",
    kind=Integer(-1, bare=1),
    default=-1,
    group=Group.HARDWARE,
    label="GPU layers",
    is_common=True,
    form_help="How many layers to offload to the GPUs. More is faster, and needs more VRAM.",
    when_unset="automatic",
    help="How many layers to offload to the GPUs. More GPU layers are faster, and need more VRAM. "
    "-1 chooses as many as fit.",
    aliases=("--gpu-layers", "--n-gpu-layers", "-ngl"),
    machine_specific=True,
)
AUTOFIT = Option(
    key="autofit",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="Always place automatically",
    help="Fit the model into VRAM automatically, and ignore any GPU layers, tensor split and "
    "tensor overrides that are set. With 0 GPU layers, the model still stays on the CPU.",
    aliases=("--fit", "-fit"),
)
RESERVE = Option(
    key="autofitpadding",
    kind=Integer(0),
    default=1024,
    group=Group.HARDWARE,
    label="GPU reserve (MiB)",
    is_common=True,
    help="How many MiB of VRAM to leave free on each GPU, for the driver and other programs. "
    "Raise it if you run out of memory.",
    machine_specific=True,
    at_swap=AtSwap.KEPT,
)
RESERVES = Option(
    key="gpureserve",
    kind=ListOf(Integer(0), most=MAX_GPUS),
    default=(),
    group=Group.HARDWARE,
    label="Reserve by GPU (MiB)",
    help="How many MiB of VRAM to leave free, with one number for each GPU. For example, give "
    "2048 512 if the first GPU drives a screen.",
    machine_specific=True,
    at_swap=AtSwap.KEPT,
)
TENSOR_SPLIT: Option[tuple[float, ...] | None] = Option(
    key="tensor_split",
    kind=ListOf(Number(0), most=MAX_GPUS),
    default=None,
    group=Group.HARDWARE,
    label="Tensor split",
    is_common=True,
    when_unset="automatic",
    help="How to split the GPU layers between several GPUs. Give one share for each GPU, such as "
    "24 10.",
    aliases=("--tensorsplit", "--tensor-split", "-ts"),
    machine_specific=True,
)
MAIN_GPU = Option(
    key="maingpu",
    kind=Integer(-1, MAX_GPUS - 1),
    default=-1,
    group=Group.HARDWARE,
    label="Main GPU",
    when_unset="automatic",
    help="The number of the GPU to fill first.",
    aliases=("--main-gpu", "-mg"),
    machine_specific=True,
)
SPLIT_MODE = Option(
    key="splitmode",
    kind=Choice(("layer", "row", "tensor")),
    default="layer",
    group=Group.HARDWARE,
    label="Split mode",
    named_values={
        "layer": "By layer",
        "row": "By row (falls back to layer)",
        "tensor": "By tensor (falls back to layer)",
    },
    form_help="How several GPUs share the model.",
    help="How several GPUs share the model. Pannier always splits by layer, even if you choose "
    "row or tensor.",
    aliases=("--split-mode", "-sm"),
    old_keys=_cuda_word("rowsplit"),
    machine_specific=True,
)
CPU_EXPERT_LAYERS = Option(
    key="moecpu",
    kind=Integer(0, bare=999, when_true=999),
    default=0,
    group=Group.HARDWARE,
    label="Expert layers in RAM",
    is_common=True,
    when_unset="automatic",
    form_help="Save VRAM by keeping the MoE experts of this many layers in RAM.",
    help="Save VRAM by keeping the experts of a mixture-of-experts (MoE) model's first N layers "
    "in RAM. Without N, this applies to all layers.",
    aliases=("--n-cpu-moe", "-ncmoe"),
    machine_specific=True,
)
TENSOR_OVERRIDES = Option(
    key="overridetensors",
    kind=TensorOverrides("REGEX=DEVICE"),
    default="",
    group=Group.HARDWARE,
    label="Tensor overrides",
    help="Put the tensors that match a pattern on a device, as in exps=CPU. Separate rules with "
    "commas. The first rule that matches is used.",
    aliases=("--override-tensor", "-ot"),
    machine_specific=True,
)
CACHE_IN_RAM = Option(
    key="lowvram",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="KV cache in RAM",
    help="Keep the KV cache in RAM. This saves VRAM, but is slower.",
    aliases=("--no-kv-offload", "-nkvo"),
    old_keys=_cuda_word("lowvram"),
    machine_specific=True,
)
NO_FLASH_ATTENTION = Option(
    key="noflashattention",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="Flash attention",
    is_inverted=True,
    is_common=True,
    form_help="Flash attention needs less memory, and is usually faster.",
    help="Turn flash attention off. --flashattention turns it on.",
    aliases=("--no-flash-attn", "-nofa"),
    old_keys=(
        OldKey(
            "flashattention",
            convert=lambda on: not on,
            flags=("--flashattention", "--flash-attn", "-fa"),
        ),
    ),
)
CACHE_TYPE = Option(
    key="quantkv",
    kind=Choice(
        ("f16", "bf16", "q8_0", "q5_1", "q4_0"), {"0": "f16", "1": "q8_0", "2": "q4_0", "3": "bf16"}
    ),
    default="f16",
    group=Group.HARDWARE,
    label="KV cache type",
    is_common=True,
    named_values={
        "f16": "Full size (f16)",
        "bf16": "Full size (bf16)",
        "q8_0": "Half size (q8_0)",
        "q5_1": "A third (q5_1)",
        "q4_0": "A quarter (q4_0)",
    },
    form_help="A smaller KV cache saves VRAM. Half size is nearly lossless.",
    help="Quantise the KV cache to save VRAM. q8_0 is about half the size of f16. Without flash "
    "attention, only the keys are quantised.",
)
BATCH = Option(
    key="batchsize",
    kind=Integer(16, 16384, special=-1),
    default=512,
    group=Group.HARDWARE,
    label="Batch size",
    is_common=True,
    form_help="How many prompt tokens are processed at once. More is faster on a GPU, and needs "
    "more memory.",
    help="How many prompt tokens are processed at once. More is faster on a GPU, and needs more "
    "memory. -1 means the smallest size, 16.",
    aliases=("--batch-size", "-b"),
    old_keys=(OldKey("blasbatchsize"),),
)
MICRO_BATCH = Option(
    key="ubatchsize",
    kind=Integer(16, 16384, special=-1),
    default=-1,
    group=Group.HARDWARE,
    label="Micro-batch size",
    form_help="How many tokens are computed at once. Fewer make the compute buffers smaller.",
    when_unset="the batch size",
    help="How many tokens are computed at once. Fewer make the compute buffers smaller. -1 means "
    "the same as --batchsize.",
    aliases=("--ubatch-size", "-ub"),
)
THREADS = Option(
    key="threads",
    kind=Integer(-MAX_THREADS, MAX_THREADS),
    default=-1,
    group=Group.HARDWARE,
    label="Threads",
    is_common=True,
    form_help="How many CPU threads to use. The default is one for each physical core.",
    when_unset="automatic",
    help="How many CPU threads to use. 0 or less means one for each physical core that Pannier "
    "may use.",
    aliases=("-t",),
    machine_specific=True,
    at_swap=AtSwap.KEPT,
)
BATCH_THREADS = Option(
    key="blasthreads",
    kind=Integer(-MAX_THREADS, MAX_THREADS),
    default=0,
    group=Group.HARDWARE,
    label="Prompt threads",
    form_help="How many CPU threads to use for prompt processing.",
    when_unset="automatic",
    help="How many CPU threads to use for prompt processing. 0 or less means the same as "
    "--threads.",
    aliases=("--batchthreads", "--threadsbatch", "--threads-batch"),
    machine_specific=True,
    at_swap=AtSwap.KEPT,
)
MMAP = Option(
    key="usemmap",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="Map the file (mmap)",
    form_help="Read the model from its file as it is needed, and do not copy it into RAM.",
    help="Memory-map the model's file (mmap) instead of copying it into RAM. --nommap turns this "
    "off.",
    old_keys=(OldKey("nommap", convert=lambda off: not off, flags=("--nommap", "--no-mmap")),),
    machine_specific=True,
)
MLOCK = Option(
    key="usemlock",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="Lock in RAM",
    help="Lock the model in RAM (mlock), so that the system cannot swap it out.",
    aliases=("--mlock",),
    machine_specific=True,
)
HIGH_PRIORITY = Option(
    key="highpriority",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="High priority",
    help="Run at a higher process priority.",
    at_swap=AtSwap.KEPT,
)
STALL_TIMEOUT = Option(
    key="stalltimeout",
    kind=Integer(minimum=0),
    default=DEFAULT_TIMEOUT_S,
    group=Group.HARDWARE,
    label="Restart a frozen engine after",
    help="Restart an engine that has been frozen for this many seconds. 0 turns this off.",
    machine_specific=True,
    since_release=2,
    at_swap=AtSwap.KEPT,
)
NO_MMQ = Option(
    key="nommq",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    help="This engine picks its CUDA kernels itself.",
    old_keys=_cuda_word("nommq"),
    fate=Fate.ACCEPTED,
    machine_specific=True,
)
NO_PIPELINING = Option(
    key="nopipelineparallel",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    help="This engine decides itself whether GPUs overlap their work.",
    fate=Fate.ACCEPTED,
)
NO_AVX2 = Option(
    key="noavx2",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="Without AVX2",
    help="Run on an old CPU that lacks AVX2. This applies only to the single executable.",
    machine_specific=True,
    at_swap=AtSwap.KEPT,
)
FAILSAFE = Option(
    key="failsafe",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    label="Failsafe",
    help="Use only the most basic CPU instructions, which is slow. This applies only to the "
    "single executable.",
    machine_specific=True,
    at_swap=AtSwap.KEPT,
)
FOREGROUND = Option(
    key="foreground",
    kind=Switch(),
    default=False,
    group=Group.HARDWARE,
    help="Pannier never brings the terminal to the front.",
    fate=Fate.ACCEPTED,
)
