"""New synthetic documents from a Hugging Face model."""

from collections.abc import Sequence

from curation_platform.models.hub import Pretrained

METHODS = ("templates", "translation", "perturbation")
NEW_TOKENS = 128
_QUOTED_CHARACTERS, _BATCH = 500, 16


def prompt_for(method: str, synthetic: str, real: str, language: str) -> str:
    synthetic, real = (" ".join(text[:_QUOTED_CHARACTERS].split()) for text in (synthetic, real))
    if method == "templates":
        return f"Write a new article on the subject of this one.\n\n{real}"
    return (
        f"Translate to {language}: {synthetic}"
        if method == "translation"
        else f"Paraphrase in other words: {synthetic}"
    )


class Writer:
    """An encoder-decoder model, a chat model, or one that only continues text."""

    def __init__(self, model: Pretrained, device: str) -> None:
        from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

        from curation_platform.models.loading import context_limit, load_config, load_tokenizer, load_weights

        self._is_causal = not load_config(model).is_encoder_decoder
        kind = AutoModelForCausalLM if self._is_causal else AutoModelForSeq2SeqLM
        # Many processors only emulate the bf16 that weights come in.
        self._model = load_weights(model, kind, dtype="float32" if device == "cpu" else "auto").to(device)
        self._tokenizer, self._limit = load_tokenizer(model), context_limit(model)
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._tokenizer.padding_side = self._tokenizer.truncation_side = "left" if self._is_causal else "right"

    def write(self, prompts: Sequence[str], seed: int, new_tokens: int = NEW_TOKENS) -> list[str]:
        import torch

        tokenizer, new_tokens = self._tokenizer, min(new_tokens, self._limit // 2)
        is_chat = self._is_causal and bool(tokenizer.chat_template)
        torch.manual_seed(seed)
        texts = []
        for first in range(0, len(prompts), _BATCH):
            asked = [self._as_chat(one) if is_chat else one for one in prompts[first : first + _BATCH]]
            cut = {"truncation": True, "max_length": min(self._limit, 2048) - new_tokens}
            inputs = tokenizer(asked, padding=True, add_special_tokens=not is_chat, return_tensors="pt", **cut)
            ids = self._model.generate(
                **inputs.to(self._model.device),
                do_sample=True,
                min_new_tokens=new_tokens // 2,
                max_new_tokens=new_tokens,
                pad_token_id=tokenizer.pad_token_id,
            )
            texts += tokenizer.batch_decode(
                ids[:, inputs["input_ids"].shape[1] * self._is_causal :], skip_special_tokens=True
            )
        return [text.strip() for text in texts]

    def _as_chat(self, prompt: str) -> str:
        turn = [{"role": "user", "content": prompt}]
        return str(self._tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True))
