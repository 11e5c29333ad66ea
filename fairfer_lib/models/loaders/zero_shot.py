"""SigLIP and CLIP, which embed pictures and texts in one space. A class is the prompt nearest a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from fairfer_lib._utils.errors import InputError

MODEL_TYPES = ("clip", "siglip")


def has_text_encoder(config: dict[str, Any]) -> bool:
    """Whether a stored configuration is of a SigLIP or CLIP, and not of a classifier trained from one."""
    fine_tuned = any("ForImageClassification" in name for name in config.get("architectures") or ())
    return config.get("model_type") in MODEL_TYPES and not fine_tuned


class ImageEncoder(torch.nn.Module):
    """The model's image side. It has no scores: prompts are compared with its embeddings afterwards."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.vision = model.vision_model
        self.projection = getattr(model, "visual_projection", torch.nn.Identity())  # SigLIP has none.

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, None]:
        return self.projection(self.vision(pixel_values=pixels).pooler_output), None


@torch.no_grad()
def encode_prompts(model: Any, source: str, prompts: Sequence[str]) -> np.ndarray:
    """Unit vectors of shape (prompts, width), tokenised as by transformers' zero-shot pipeline."""
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # A missing file, a missing package and the hub each raise their own.
        raise InputError(f"cannot load the tokenizer of {source}, which 'prompts' needs: {error}") from None
    longest = model.config.text_config.max_position_embeddings
    _refuse_misread(prompts, tokenizer, longest)
    # SigLIP takes a text's embedding from the last position, so other padding gives wrong answers, silently.
    padding = {"padding": "max_length", "max_length": longest} if model.config.model_type == "siglip" else {}
    tokens = tokenizer(list(prompts), return_tensors="pt", **{"padding": True} | padding)
    pooled = model.eval().text_model(tokens["input_ids"], tokens.get("attention_mask")).pooler_output
    vectors = getattr(model, "text_projection", torch.nn.Identity())(pooled)
    return torch.nn.functional.normalize(vectors, dim=1).numpy()


def _refuse_misread(prompts: Sequence[str], tokenizer: Any, longest: int) -> None:
    """A prompt must reach the model whole, and differ from the others when it does."""
    earlier: dict[tuple[int, ...], str] = {}
    for prompt in prompts:
        tokens = tuple(tokenizer(prompt, add_special_tokens=False, verbose=False)["input_ids"])
        if (length := len(tokens) + tokenizer.num_special_tokens_to_add()) > longest:
            raise InputError(f"the prompt {prompt!r:.80} has {length} tokens, and the model reads {longest}")
        if not tokens or tokenizer.unk_token_id in tokens:
            read = tokenizer.decode(list(tokens))
            raise InputError(f"the model's vocabulary cannot spell the prompt {prompt!r}: it reads {read!r}")
        if tokens in earlier:
            raise InputError(f"the model reads the prompts {earlier[tokens]!r} and {prompt!r} as the same")
        earlier[tokens] = prompt
