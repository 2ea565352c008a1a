"""Four Triton kernels, and their host code."""

import inspect

import triton
import triton.language as tl

ARRAYS = "torch"


def kernel(function):
    """One specialisation for every size and alignment, so that a mutant is compiled once."""
    parameters = inspect.signature(function).parameters
    return triton.jit(function, do_not_specialize=[name for name in parameters if not name.isupper()])


@kernel
def softmax_kernel(x_ptr, y_ptr, row_stride, column_stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    x_ptr += row * row_stride
    top, total = -float("inf"), 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + columns * column_stride, mask=columns < width, other=-float("inf")).to(tl.float32)
        grown = tl.maximum(top, tl.max(x, axis=0))
        shift = tl.where(grown == -float("inf"), 0.0, grown)
        total = total * tl.exp(top - shift) + tl.sum(tl.exp(x - shift), axis=0)
        top = grown
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + columns * column_stride, mask=columns < width).to(tl.float32)
        tl.store(y_ptr + row * width + columns, tl.exp(x - top) / total, mask=columns < width)


@kernel
def layer_norm_kernel(x_ptr, weight_ptr, bias_ptr, y_ptr, row_stride, column_stride, width, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    x_ptr += row * row_stride
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        sums += tl.load(x_ptr + columns * column_stride, mask=columns < width, other=0.0).to(tl.float32)
    mean = tl.sum(sums, axis=0) / width
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + columns * column_stride, mask=columns < width).to(tl.float32)
        centred = tl.where(columns < width, x - mean, 0.0)
        squares += centred * centred
    scale = tl.rsqrt(tl.sum(squares, axis=0) / width + eps)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        inside = columns < width
        x = tl.load(x_ptr + columns * column_stride, mask=inside).to(tl.float32)
        weight, bias = tl.load(weight_ptr + columns, mask=inside), tl.load(bias_ptr + columns, mask=inside)
        tl.store(y_ptr + row * width + columns, (x - mean) * scale * weight + bias, mask=inside)


@kernel
def matmul_kernel(
    a_ptr, b_ptr, c_ptr, stride_am, stride_ak, stride_bk, stride_bn, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr
):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        across, down = inner[None, :], inner[:, None]
        a = tl.load(a_ptr + rows * stride_am + across * stride_ak, mask=(rows < m) & (across < k), other=0.0)
        b = tl.load(b_ptr + down * stride_bk + columns * stride_bn, mask=(down < k) & (columns < n), other=0.0)
        total += tl.dot(a, b, input_precision="ieee")
    tl.store(c_ptr + rows * n + columns, total, mask=(rows < m) & (columns < n))


@kernel
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, length, keys, width, scale, causal, TILE: tl.constexpr, WIDTH: tl.constexpr
):
    head = tl.program_id(1)
    rows, across = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None], tl.arange(0, WIDTH)[None, :]
    places, inside = (head * length + rows) * width + across, (rows < length) & (across < width)
    q = tl.load(q_ptr + places, mask=inside, other=0.0)
    top, total = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, keys, TILE):
        key = start + tl.arange(0, TILE)
        at, there = (head * keys + key[:, None]) * width + across, (key[:, None] < keys) & (across < width)
        k, v = tl.load(k_ptr + at, mask=there, other=0.0), tl.load(v_ptr + at, mask=there, other=0.0)
        scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
        seen = (key[None, :] < keys) & ((key[None, :] <= rows) | (causal == 0))
        scores = tl.where(seen, scores, -float("inf"))
        grown = tl.maximum(top, tl.max(scores, axis=1))
        shrink, weights = tl.exp(top - grown), tl.exp(scores - grown[:, None])
        total = total * shrink + tl.sum(weights, axis=1)
        mixed = mixed * shrink[:, None] + tl.dot(weights.to(v.dtype), v, input_precision="ieee")
        top = grown
    tl.store(out_ptr + places, mixed / total[:, None], mask=inside)


def softmax(x):
    rows, y = x.reshape(-1, x.shape[-1]), x.new_empty(x.shape)
    softmax_kernel[(len(rows),)](rows, y, *rows.stride(), x.shape[-1], BLOCK=256)
    return y


def layer_norm(x, weight, bias, eps):
    rows, y = x.reshape(-1, x.shape[-1]), x.new_empty(x.shape)
    layer_norm_kernel[(len(rows),)](
        rows, weight.contiguous(), bias.contiguous(), y, *rows.stride(), x.shape[-1], eps, BLOCK=256
    )
    return y


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty((m, n))
    matmul_kernel[triton.cdiv(m, 32), triton.cdiv(n, 32)](a, b, c, *a.stride(), *b.stride(), m, n, k, TILE=32, DEPTH=16)
    return c


def attention(q, k, v, causal):
    (batch, heads, length, width), out = q.shape, q.new_empty(q.shape)
    attention_kernel[triton.cdiv(length, 16), batch * heads](
        *(x.contiguous() for x in (q, k, v)),
        *(out, length, k.shape[2], width, width**-0.5, int(causal)),
        TILE=16,
        WIDTH=32 if width <= 32 else 128,
    )
    return out
