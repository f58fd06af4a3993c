"""Rewrites that fuse a graph's operations, so that fewer tensors pass through memory."""

from dataclasses import replace
from functools import partial, reduce

from autotune.graph.operations import Graph
from autotune.graph.passes.add_gains import add_gains
from autotune.graph.passes.align_channels import align_channels
from autotune.graph.passes.drop_copy import drop_copy
from autotune.graph.passes.extend_tensors import extend_tensors
from autotune.graph.passes.fold_affine import fold_affine
from autotune.graph.passes.fold_hard_sigmoid import fold_hard_sigmoid
from autotune.graph.passes.fold_into_normalisers import fold_into_normalisers
from autotune.graph.passes.fold_into_readers import fold_into_readers
from autotune.graph.passes.fold_shuffle import activate_before_shuffles, fold_shuffles
from autotune.graph.passes.fold_unshuffle import fold_unshuffles
from autotune.graph.passes.fold_upsampling import fold_upsampling
from autotune.graph.passes.fuse_activation import fuse_activation, isolate_activations
from autotune.graph.passes.fuse_gate import fuse_gate, gather_gates, has_gates
from autotune.graph.passes.fuse_maps import fuse_maps, fuse_through_view, fuse_unary_maps
from autotune.graph.passes.fuse_pool import fuse_pools
from autotune.graph.passes.fuse_prologue import fuse_prologues
from autotune.graph.passes.fuse_quantization import fuse_quantization
from autotune.graph.passes.fuse_residual import fuse_residual
from autotune.graph.passes.fuse_rows import fuse_rows
from autotune.graph.passes.gather_channels import gather_channels
from autotune.graph.passes.join_shortcuts import join_shortcuts
from autotune.graph.passes.keep_bytes import keep_bytes
from autotune.graph.passes.merge_branches import merge_branches
from autotune.graph.passes.merge_siblings import merge_siblings
from autotune.graph.passes.merge_sums import merge_sums
from autotune.graph.passes.merging import merge_pairs
from autotune.graph.passes.pool_first import pool_first
from autotune.graph.passes.resize_bytes import resize_bytes
from autotune.graph.passes.share_storage import share_storage
from autotune.graph.passes.split_attention import split_attention
from autotune.graph.passes.split_maps import split_into_epilogues, split_into_maps
from autotune.graph.passes.store_in_place import store_in_place
from autotune.graph.passes.store_weights import store_weights
from autotune.plans.facts import Facts


def optimised(graph: Graph, facts: Facts | None, *, portable: bool = False) -> Graph:
    """A convolution takes in what follows it, in the order of its epilogue. Only then are other maps fused freely.

    With `portable`, no operation is formed that needs more than standard OpenCL C to be fast.
    """
    usable = replace(facts, features=()) if facts and portable else facts
    graph = split_attention(graph, usable)
    graph = fold_upsampling(graph, facts)
    graph = merge_branches(merge_pairs(graph, partial(fold_affine, graph.static)))
    graph = fold_into_normalisers(graph)
    graph = fuse_quantization(keep_bytes(graph))
    graph = split_into_epilogues(graph, partial(fold_affine, graph.static))
    graph = pool_first(graph)
    graph = fuse_unary_maps(merge_pairs(graph, fuse_residual))
    graph = isolate_activations(split_into_epilogues(graph, fuse_activation))
    is_desktop = facts is not None and facts.profile == "desktop"
    graph = gather_channels(graph, aligned_later=is_desktop)
    if is_desktop:
        graph = align_channels(graph)
    if facts and has_gates(facts):
        graph = gather_gates(graph)
    graph = merge_pairs(graph, partial(fold_hard_sigmoid, graph.static))
    graph = fold_into_readers(merge_pairs(graph, fuse_activation))
    graph = reduce(merge_pairs, (fuse_residual, drop_copy, fuse_maps, merge_sums), graph)
    graph = merge_pairs(fuse_prologues(graph, usable) if usable else graph, fuse_gate)
    graph = extend_tensors(merge_siblings(join_shortcuts(graph)))
    if facts and is_desktop:
        graph = fuse_rows(graph, facts)
    graph = activate_before_shuffles(merge_pairs(graph, fuse_through_view))
    graph = merge_pairs(fold_shuffles(fold_unshuffles(graph, facts) if facts else graph), drop_copy)
    graph = fuse_pools(graph, usable) if usable else graph
    graph = add_gains(split_into_maps(share_storage(resize_bytes(graph))))
    return store_weights(store_in_place(graph, facts) if facts else graph)
