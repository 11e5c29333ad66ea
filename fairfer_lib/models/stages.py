"""A network cut in two where one of its stages ends. The two parts share the network's own weights."""

import math
import sys
from typing import Any

import torch
from torch import fx

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.class_token import ClassTokenBlock, last_block_of


def timm_model_in(module: torch.nn.Module) -> Any:
    """The timm model that a loader has wrapped."""
    return next(layer for layer in module.modules() if hasattr(layer, "pretrained_cfg"))


def last_frozen_stage(model: Any, last_stages: int) -> str:
    """The name of the layer of a timm model that only its ``last_stages`` and its head come after.

    The stages are those that timm lists: one for each size of feature map, or each block of a ViT.
    With 0, only the layers after the last stage are left to train.
    """
    stages = [stage["module"] for stage in getattr(model, "feature_info", ())]
    if last_stages >= len(stages):
        raise InputError(
            f"timm lists {len(stages)} stages of {model.pretrained_cfg['architecture']}, so 'last_stages: "
            f"{last_stages}' would freeze none. Lower it, or leave it out to train the whole network"
        )
    return stages[-last_stages - 1]


def up_to(module: torch.nn.Module, stage: torch.nn.Module) -> fx.GraphModule:
    """From the module's input to the output of its layer ``stage``."""
    graph, cut = _traced(module, stage)
    return _between(module, graph, next(iter(graph.nodes)), cut)


def after(module: torch.nn.Module, stage: torch.nn.Module, output: int | None = None) -> fx.GraphModule:
    """From the output of the layer ``stage`` to all that the module returns, or to one ``output``."""
    graph, cut = _traced(module, stage)
    returned: Any = graph.output_node().args[0]
    part = _between(module, graph, cut, returned if output is None else returned[output])
    block = last_block_of(timm_model_in(module))
    for node in part.graph.nodes:
        if node.op == "call_module" and not node.kwargs and part.get_submodule(node.target) is block:
            part.add_submodule(node.target, ClassTokenBlock(block))
    return part


class _StageTracer(fx.Tracer):
    """Looks inside only those layers that hold the stage. All others stay whole."""

    def __init__(self, module: torch.nn.Module, stage: torch.nn.Module) -> None:
        # The functions that timm's layers call stay whole too, since some branch on a tensor's shape.
        sources = {type(layer).__module__ for layer in module.modules() if stage in layer.modules()}
        whole: Any = math, *(sys.modules[name] for name in sources if name.startswith("timm."))
        super().__init__(autowrap_modules=whole)
        self.stage = stage

    def is_leaf_module(self, m: torch.nn.Module, module_qualified_name: str) -> bool:
        return m is self.stage or self.stage not in m.modules()


class _PixelsOnly(torch.nn.Module):
    """Calls a module with one argument, so that a trace leaves any others at their defaults."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.module(pixels)


def _traced(module: torch.nn.Module, stage: torch.nn.Module) -> tuple[fx.Graph, fx.Node]:
    """The module's steps, and the one among them that runs ``stage``."""
    root = _PixelsOnly(module)
    try:
        graph = _StageTracer(module, stage).trace(root)
        calls = (node for node in graph.nodes if node.op == "call_module")
        (cut,) = (node for node in calls if root.get_submodule(str(node.target)) is stage)
    except Exception as error:  # Code that branches on a tensor's shape fails in many ways.
        raise _not_a_chain() from error
    return graph, cut


def _between(module: torch.nn.Module, graph: fx.Graph, start: fx.Node, end: Any) -> fx.GraphModule:
    """The steps that lead from the value of ``start`` to ``end``, which is a node or a tuple of them."""
    needed: set[fx.Node] = set()
    fx.map_arg(end, needed.add)
    for node in reversed(graph.nodes):
        if node in needed and node is not start:
            if node.op == "placeholder":  # Something other than the stage's output passes the cut.
                raise _not_a_chain()
            needed.update(node.all_input_nodes)
    part = fx.Graph()
    copies = {start: part.placeholder("values")}
    for node in graph.nodes:
        if node in needed and node is not start:
            copies[node] = part.node_copy(node, copies.__getitem__)
    part.output(fx.map_arg(end, copies.__getitem__))
    return fx.GraphModule(_PixelsOnly(module), part)


def _not_a_chain() -> InputError:
    return InputError("this architecture is not a plain chain of stages: leave out 'last_stages'")
