"""Changes to a network's convolutions that leave its function the same, and make it quicker."""

from collections import Counter

import torch
from torch.nn.utils import fuse_conv_bn_eval


def fold_batch_norm(module: torch.nn.Module) -> torch.nn.Module:
    """An equal of a module in eval mode, with batch norm folded into convolutions. Its own weights stay."""
    if not any(type(layer) is torch.nn.BatchNorm2d for layer in module.modules()):
        return module
    try:
        traced = torch.fx.symbolic_trace(module)
    except Exception:  # Code that branches on a tensor's shape fails in many ways, and runs well untraced.
        return module
    calls = [node for node in traced.graph.nodes if node.op == "call_module"]
    layers = {node: traced.get_submodule(str(node.target)) for node in calls}
    uses = Counter(layers.values())
    for node, norm in layers.items():
        if type(norm) is not torch.nn.BatchNorm2d or not norm.track_running_stats:
            continue
        (before,) = node.all_input_nodes
        convolution = layers.get(before)
        # Any other user of the convolution, or of its result, needs it as it is.
        if type(convolution) is torch.nn.Conv2d and uses[convolution] == len(before.users) == 1:
            traced.set_submodule(str(before.target), fuse_conv_bn_eval(convolution, norm))
            node.replace_all_uses_with(before)
            traced.graph.erase_node(node)
    return torch.fx.GraphModule(traced, traced.graph)


def send_to_onednn(module: torch.nn.Module) -> None:
    """On one thread, PyTorch keeps small batches' 1 x 1 convolutions from oneDNN, which is quicker at them.

    It makes an exception of dilated ones, and dilation does nothing to a kernel of one pixel.
    """
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512":
        for layer in module.modules():
            if type(layer) is torch.nn.Conv2d and layer.kernel_size == layer.stride == (1, 1):
                layer.dilation = (2, 2)
