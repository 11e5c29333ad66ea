"""A vision transformer's last block, computed only for the class token, which is all that its head reads."""

from typing import Any

import torch
from timm.models.vision_transformer import Attention, Block, VisionTransformer
from torch.nn import functional


def last_block_of(model: Any) -> Any:
    """The last block of a plain ViT that classifies by its class token. None for any other network."""
    if type(model) is not VisionTransformer or model.global_pool != "token" or model.attn_pool is not None:
        return None
    block: Any = model.blocks[-1]
    if type(block) is not Block or type(block.attn) is not Attention or block.attn.attn_drop.p:
        return None
    norms = (getattr(block.attn, name, torch.nn.Identity()) for name in ("q_norm", "k_norm", "norm"))
    return block if all(isinstance(each, torch.nn.Identity) for each in norms) else None


class ClassTokenBlock(torch.nn.Module):
    """Gives the first of the tokens that ``block`` would.

    With one query, no other token need be projected: the query is taken back through the keys' weights, and
    the tokens are averaged before the values' weights are applied. The keys' bias cancels in the softmax.
    """

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        block, attention = self.block, self.block.attn
        normed, heads = block.norm1(tokens), attention.num_heads
        to_query, to_keys, to_values = attention.qkv.weight.chunk(3)
        query_bias, _, value_bias = (
            (None, None, 0) if attention.qkv.bias is None else attention.qkv.bias.chunk(3)
        )

        query = functional.linear(normed[:, 0], to_query, query_bias).unflatten(1, (heads, -1))
        sought = torch.einsum("nhc,hcw->nhw", query * attention.scale, to_keys.unflatten(0, (heads, -1)))
        averaged = (sought @ normed.transpose(1, 2)).softmax(dim=-1) @ normed
        values = torch.einsum("nhw,hcw->nhc", averaged, to_values.unflatten(0, (heads, -1))).flatten(1)
        attended = attention.proj_drop(attention.proj(values + value_bias))

        token = tokens[:, :1] + block.drop_path1(block.ls1(attended[:, None]))
        return token + block.drop_path2(block.ls2(block.mlp(block.norm2(token))))
