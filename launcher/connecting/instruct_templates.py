"""Which of SillyTavern's templates writes a prompt as a model's chat template does.

SillyTavern can derive that, but from a short list of hashes, and it keeps Alpaca if none matches.
"""

# Mistral's formats differ only in spaces, so no marker tells them apart.
_MARKERS = {
    "Moonshot AI": ("<|im_user|>", "<|im_middle|>"),
    "ChatML": ("<|im_start|>", "<|im_end|>"),
    "Llama 3 Instruct": ("<|start_header_id|>", "<|eot_id|>"),
    "Llama 4 Instruct": ("<|header_start|>", "<|eot|>"),
    "Gemma 2": ("<start_of_turn>", "<end_of_turn>"),
    "Gemma 4": ("<|turn>", "<turn|>"),
    "OpenAI Harmony": ("<|start|>", "<|channel|>", "<|message|>"),
    "Command R": ("<|START_OF_TURN_TOKEN|>", "<|CHATBOT_TOKEN|>"),
    "DeepSeek-V2.5": ("<｜User｜>", "<｜Assistant｜>"),  # noqa: RUF001
    "GLM-4": ("[gMASK]", "<|user|>"),
    "Phi": ("<|user|>", "<|assistant|>", "<|end|>"),
}
# Phi-4 has ChatML's markers, but this one in place of a line break.
_PHI_4 = "<|im_sep|>"


def instruct_template(chat_template: str) -> str:
    """Empty if it is none of these."""
    found = (name for name, marks in _MARKERS.items() if all(x in chat_template for x in marks))
    return "" if _PHI_4 in chat_template else next(found, "")
