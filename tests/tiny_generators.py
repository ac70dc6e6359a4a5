"""Tiny random models that write text."""

import re

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import squad_workbench as sw

FEW = sw.sample()[:4]


def saved_generator(folder, kind):
    text = " ".join(f"{question.question} {question.context}" for question in FEW)
    words = ["<pad>", "</s>", "<unk>", "unanswerable", "Unanswerable", *sorted(set(re.findall(r"\w+|\S", text)))]
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, model_max_length=512, **special)
    torch.manual_seed(0)
    ids = {"vocab_size": len(words), "pad_token_id": 0, "eos_token_id": 1}
    if kind == "seq2seq":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
        network = transformers.T5ForConditionalGeneration(
            transformers.T5Config(decoder_start_token_id=0, **sizes, **ids)
        )
    else:
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        network = transformers.LlamaForCausalLM(transformers.LlamaConfig(initializer_range=0.3, **sizes, **ids))
        tokenizer.chat_template = "{{ messages[0].content }} </s>" if kind == "chat" else None
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
