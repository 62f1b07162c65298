"""Saves a tiny random model, a tokenizer, and what transformers makes of both. It needs torch."""

import json
import sys
from pathlib import Path

import tokenizers
import torch
import transformers
from tokenizers import normalizers, pre_tokenizers, processors


def trained_tokenizer(splitter, text):
    is_spm = splitter == "sentencepiece"
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=is_spm))
    alphabet = [] if is_spm else pre_tokenizers.ByteLevel.alphabet()
    if is_spm:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        words = pre_tokenizers.Split(tokenizers.Regex(splitter), "isolated")
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=600, initial_alphabet=alphabet, special_tokens=["<unk>", "<s>", "</s>"]
    )
    tokenizer.train_from_iterator([text], trainer)
    if is_spm:
        stored = json.loads(tokenizer.to_str())
        stored["model"]["vocab"] |= {f"<0x{byte:02X}>": 600 + byte for byte in range(256)}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(stored))
        tokenizer.pre_tokenizer = None
        space = "\N{LOWER ONE EIGHTH BLOCK}"
        steps = [normalizers.Prepend(space), normalizers.Replace(" ", space)]
        tokenizer.normalizer = normalizers.Sequence(steps)
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    return tokenizer


def save(folder, family, changes, splitter, text):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **changes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, values in model.named_parameters():
        values.data = torch.randn_like(values) / values.shape[-1] ** 0.5 + ("norm" in name)
    model.save_pretrained(folder, max_shard_size="200KB")
    tokenizer = trained_tokenizer(splitter, Path(json.__file__).read_text())
    tokenizer.save(str(folder / "tokenizer.json"))
    tokens = tokenizer.encode(text).ids
    logits = model(torch.tensor([tokens])).logits[0, -1].tolist()
    (folder / "expected.json").write_text(json.dumps({"tokens": tokens, "logits": logits}))


for name, case in json.load(sys.stdin).items():
    save(Path(sys.argv[1], name), *case)
