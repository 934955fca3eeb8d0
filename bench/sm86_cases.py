"""The hot ops of a step, at its shapes, and how to launch the peers of each."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

from sm86_emulator import Argument, Buffer, Call, Operand
from sm86_peers import Product
from workloads import SHAPES, Shape

STEPS = (SHAPES["135m"], Shape("0.5b", 151936, 896, 24, 14, 2, 4864, 8, 1024))
LOGIT_BYTES = 512 << 20
CAUSAL_END = 1
THREADS, VECTOR = 256, 8  # of the kernels in peers/streams.cu
PARTIAL_BLOCKS = 164  # two for each SM of an RTX 3090
SAME = Operand()  # the contract's own type and shape


@dataclass(frozen=True)
class Kernel:
    name: str
    grid: Sequence[int]
    arguments: Sequence[Argument]
    block: Sequence[int] = (THREADS,)


@dataclass(frozen=True)
class Stream:
    """A memory-bound op. `updated` are its outputs that it reads too."""

    label: str
    call: Call
    peer: Sequence[Kernel]
    updated: Sequence[int] = field(default=())


@dataclass(frozen=True)
class Attention:
    label: str
    call: Call
    flops: float
    length: int


def bf16(*shape: int) -> Operand:
    return Operand("bf16", shape)


def f32(*shape: int) -> Operand:
    return Operand("f32", shape)


def numbers(kinds: str, *values: float) -> list[bytes]:
    return [struct.pack(kind, value) for kind, value in zip(kinds, values, strict=True)]


def blocks_for(threads: int) -> list[int]:
    return [-(-threads // THREADS)]


def products() -> Iterator[tuple[str, Product]]:
    """A layer's three products: forward, the input's gradient, and the weight's in f32."""
    layers = [("4096 cubed", 4096, 4096, 4096)]
    for shape in STEPS:
        rows, width = shape.tokens, shape.width
        chunk = min(rows, LOGIT_BYTES // (2 * shape.vocabulary) // 128 * 128)
        layers.append((f"{shape.name} out", rows, width, width))
        layers.append((f"{shape.name} up", rows, shape.ffn, width))
        layers.append((f"{shape.name} down", rows, width, shape.ffn))
        layers.append((f"{shape.name} head", chunk, shape.vocabulary, width))
    for name, rows, outputs, inputs in layers:
        yield f"{name} nt", Product("nt", rows, outputs, inputs)
        yield f"{name} nn", Product("nn", rows, inputs, outputs)
        yield f"{name} tn", Product("tn", outputs, inputs, rows, "f32")


def call_of(product: Product) -> Call:
    m, n, k = product.m, product.n, product.k
    if product.layout == "nt":
        return Call("matmul_nt", [bf16(m, k), bf16(n, k)], [SAME])
    if product.layout == "nn":
        return Call("matmul_nt_backward", [bf16(m, k), bf16(m, n), bf16(k, n)], [SAME, None])
    return Call("matmul_nt_backward", [bf16(k, m), bf16(k, n), bf16(m, n)], [None, f32(m, n)])


def attention_pair(
    name: str, batch: int, length: int, heads: int, key_heads: int, size: int
) -> Iterator[Attention]:
    q, k = bf16(batch, length, heads, size), bf16(batch, length, key_heads, size)
    flops = 2 * batch * heads * length * length * size  # the causal half
    causal = {"causal": CAUSAL_END}
    yield Attention(f"{name} forward", Call("sdpa", [q, k, k], [SAME] * 2, causal), flops, length)
    saved = [q, q, k, k, q, f32(batch, heads, length)]
    backward = Call("sdpa_backward", saved, [SAME] * 3, causal)
    yield Attention(f"{name} backward", backward, 2.5 * flops, length)


def attentions() -> Iterator[Attention]:
    for step in STEPS:
        sizes = step.batch, step.context, step.heads, step.key_heads, step.head_size
        yield from attention_pair(step.name, *sizes)
    yield from attention_pair("0.5b at 4096", 2, 4096, 14, 2, 64)
    yield from attention_pair("size 128 at 2048", 4, 2048, 16, 4, 128)


def activations(shape: Shape) -> Iterator[Stream]:
    x = bf16(shape.tokens, shape.ffn)
    vectors = prod(x.shape) // VECTOR
    for name, inputs, outputs in (
        ("swiglu", 2, 1),
        ("swiglu_backward", 3, 2),
        ("gelu", 1, 1),
        ("gelu_backward", 2, 1),
    ):
        buffers = [Buffer(2 * prod(x.shape))] * (inputs + outputs)
        peer = Kernel(name, blocks_for(vectors), [*buffers, *numbers("I", vectors)])
        yield Stream(f"{shape.name} {name}", Call(name, [x] * inputs, [SAME] * outputs), [peer])


def norms(shape: Shape) -> Iterator[Stream]:
    rows, width = shape.tokens, shape.width
    x, weight, statistic = bf16(rows, width), bf16(width), f32(rows)
    all_rows, one_row, column = Buffer(2 * rows * width), Buffer(2 * width), Buffer(4 * rows)
    for name, inputs, outputs, buffers in (
        ("rms_norm", [x, weight], 2, [all_rows, one_row, all_rows, column]),
        ("add_rms_norm", [x, x, weight], 3, [all_rows, all_rows, one_row, *[all_rows] * 2, column]),
        (
            "layer_norm",
            [x, weight, weight],
            3,
            [all_rows, *[one_row] * 2, all_rows, column, column],
        ),
    ):
        peer = Kernel(name, blocks_for(32 * rows), [*buffers, *numbers("If", rows, 1e-6)])
        yield Stream(f"{shape.name} {name}", Call(name, inputs, [SAME] * outputs), [peer])
    blocks = min(PARTIAL_BLOCKS, *blocks_for(32 * rows))
    for name, count in (("rms_norm_backward", 1), ("layer_norm_backward", 2)):
        call = Call(name, [x, x, weight, *[statistic] * count], [SAME, *[f32(width)] * count])
        columns = count * width
        partials = Buffer(4 * blocks * columns)
        buffers = [all_rows, all_rows, one_row, *[column] * count, all_rows, partials]
        totals: list[Argument] = [partials, Buffer(4 * columns), *numbers("II", blocks, columns)]
        first = Kernel(name, [blocks], [*buffers, *numbers("I", rows)])
        second = Kernel("add_partials", [columns // 32], totals)
        yield Stream(f"{shape.name} {name}", call, [first, second])


def rope(shape: Shape) -> Stream:
    q, k = (
        bf16(shape.batch, shape.context, heads, shape.head_size)
        for heads in (shape.heads, shape.key_heads)
    )
    table = f32(shape.context, shape.head_size)
    both = [Buffer(2 * prod(q.shape)), Buffer(2 * prod(k.shape))]
    threads = (prod(q.shape) + prod(k.shape)) // (2 * VECTOR)
    arguments = [*both, Buffer(4 * prod(table.shape)), *both]
    counts = numbers("II", shape.tokens, shape.context)
    peer = Kernel("rope_qk", blocks_for(threads), [*arguments, *counts])
    return Stream(f"{shape.name} rope_qk", Call("rope_qk", [q, k, table], [SAME] * 2), [peer])


def adamw(shape: Shape) -> Stream:
    """On one layer's matrices. The kernel for a whole model is the same, with a longer grid."""
    count = shape.width * (2 * (shape.width + shape.key_heads * shape.head_size) + 3 * shape.ffn)
    state = [f32(count)] * 3 + [Operand("i64"), bf16(count)]
    call = Call("adamw", [f32(count), f32(), f32()], state, {"weight_decay": 0.1})
    buffers = [Buffer(4 * count)] * 4 + [Buffer(2 * count), Buffer(16)]
    constants = numbers("Iffff", count // 4, 0.9, 0.999, 1e-8, 0.1)
    peer = Kernel("adamw", blocks_for(count // 4), [*buffers, *constants])
    return Stream(f"{shape.name} adamw", call, [peer], updated=range(4))


def streams() -> Iterator[tuple[Shape, Stream]]:
    for shape in STEPS:
        for stream in (*norms(shape), *activations(shape), rope(shape), adamw(shape)):
            yield shape, stream


def conformance() -> Iterator[tuple[Call, Kernel]]:
    """The conformance kernels that do what an op of ours does, at the sizes of a 0.5b step."""
    rows, width, side = 8192, 896, 4096
    count = rows * width
    x, weight, statistic, flat = f32(rows, width), f32(width), f32(rows), f32(count)
    all_rows, one_row, column = Buffer(4 * count), Buffer(4 * width), Buffer(4 * rows)

    arguments: list[Argument] = [*[all_rows] * 3, *numbers("i", count)]
    yield Call("add", [x, x], [SAME]), Kernel("vec_add", blocks_for(count // 4), arguments)

    arguments = [all_rows, column, column, all_rows, one_row, one_row, *numbers("if", width, 1e-5)]
    call = Call("layer_norm", [x, weight, weight], [SAME] * 3)
    yield call, Kernel("layernorm_fwd", [rows], arguments, [128])

    arguments = [all_rows, one_row, all_rows, all_rows, one_row]
    call = Call("rms_norm_backward", [x, x, weight, statistic], [SAME] * 2)
    sizes = numbers("iif", rows, width, 1e-6)
    yield call, Kernel("rmsnorm_bwd", [rows // 4], [*arguments, *sizes], [32, 4])

    constants = numbers("qfffffff", count, 1e-3, 0.9, 0.999, 1, 1, 1e-8, 0.1)
    call = Call("adamw", [flat, f32()], [flat] * 3 + [Operand("i64")], {"weight_decay": 0.1})
    yield call, Kernel("adamw", blocks_for(count), [*[all_rows] * 4, *constants])

    arguments = [Buffer(4 * side**2), *[Buffer(2 * side**2)] * 2, *numbers("iii", *[side] * 3)]
    call = Call("matmul_nt_backward", [bf16(side, side)] * 3, [f32(side, side), None])
    yield call, Kernel("gemm_bf16_async", [side // 64] * 2, arguments, [128])

    heads, length, size = 112, 1024, 32
    q, elements = Operand("f16", (heads, length, 1, size)), heads * length * size
    arguments = [Buffer(4 * elements), Buffer(4 * heads * length), *[Buffer(2 * elements)] * 3]
    call = Call("sdpa", [q] * 3, [SAME] * 2, {"causal": CAUSAL_END})
    grid = [length // 32, heads]
    yield call, Kernel("flash_attention_fwd", grid, [*arguments, *numbers("if", length, 1)], [64])
