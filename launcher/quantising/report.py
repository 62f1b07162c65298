"""A quantisation's report in sentences, for the terminal and the window."""

from collections.abc import Mapping
from typing import Any

from launcher.units import size_text


def preview_text(report: Mapping[str, Any]) -> str:
    types = ", ".join(f"{count} {name}" for name, count in report["tensor_types"].items())
    fit = report["fit"] and (
        f" It fits wholly on the GPUs at a context of {report['fit']['contextsize']}. The best "
        f"stock type that does is {report['fit']['base']}, with "
        f"{size_text(report['fit']['base_bytes'])}."
    )
    return (
        f"{size_text(report['source_bytes'])} becomes {size_text(report['size_bytes'])}, at "
        f"{report['bits_per_weight']} bits a weight. Tensors: {types}.{fit or ''}"
    )


def quality_text(quality: Mapping[str, Any]) -> str:
    before, after = quality["source_perplexity"], quality["perplexity"]
    return (
        f"On {quality['tokens']} tokens: perplexity {after:.3f}, against the source's {before:.3f} "
        f"({after / before - 1:+.1%}); KL divergence {quality['kl_divergence']:.4f} "
        f"(standard error {quality['kl_error']:.4f}); the same likeliest token "
        f"{quality['same_top_token']:.1%} of the time."
    )
