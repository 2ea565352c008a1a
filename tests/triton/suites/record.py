"""Expressions whose values torch's CUDA kernels decide. On a GPU, `python record.py` writes them to answers.json."""

import json
from pathlib import Path

import torch
from torch.nn import functional

ANSWERS = Path(__file__).with_name("answers.json")
KEPT = 64
"""Elements of each result, spread evenly over it."""

FILLS = [
    "torch.rand({n}, dtype={t})",
    "torch.randn({n}, dtype={t})",
    "torch.empty({n}, dtype={t}).uniform_(-0.3, 7)",
    "torch.empty({n}, dtype={t}).normal_(2, 0.3)",
    "torch.empty({n}, dtype={t}).exponential_(3)",
    "torch.empty({n}, dtype={t}).bernoulli_(0.3)",
    "torch.bernoulli(torch.full(({n},), 0.375, dtype={t}))",
    "F.dropout(torch.full(({n},), 1.25, dtype={t}), 0.4)",
]
SIZES = {"float32": (7, 1002, 1200000), "float64": (1000, 600001), "float16": (1004,), "bfloat16": (1000, 2400000)}
DRAWS = [
    *(fill.format(n=n, t=f"torch.{t}") for fill in FILLS for t in SIZES for n in SIZES[t]),
    *(f"torch.randint(-5, {high}, ({n},))" for high in (9, "2**27", "2**28", "2**32", "2**50") for n in (5, 1200000)),
    *(f"torch.randint(1, 100, (300,), dtype=torch.{t})" for t in ("uint8", "int32", "bfloat16", "float32")),
    "torch.randint(-2**31, 2**31 - 1, (300,), dtype=torch.int32)",
    "torch.randint(2**29, (300,), dtype=torch.float64)",
    *(f"torch.empty(300, dtype=torch.{t}).random_()" for t in ("bool", "int8", "int32", "int64", "float16", "float64")),
    *(f"torch.randperm({n})" for n in (0, 1, 2, 3, 5, 8, 13, 21, 34, 60, 1000, 30000, 50000)),
    "torch.stack([torch.randperm(4) for _ in range(16)])",
    "torch.stack([torch.randperm(16, dtype=torch.int32) for _ in range(40)])",
    *(f"torch.multinomial(torch.arange(60.0).view(3, 20), {n})" for n in (1, 9)),
    *(f"torch.multinomial(torch.arange(60.0).view(3, 20), {n}, True)" for n in (1, 9, 200)),
    "torch.multinomial(torch.arange(9.0), 30, True)",
    "torch.rand(0)",
    "torch.view_as_real(torch.randn(300, dtype=torch.complex64))",
    "torch.randn_like(torch.empty(20, 30).t())",
    "torch.empty(20, 30)[:, ::3].uniform_()",
    "torch.normal(torch.arange(300.0), 0.5)",
    "torch.normal(torch.arange(300.0), torch.arange(300.0))",
    "torch.bernoulli(torch.arange(600.0).view(20, 30).t() / 600)",
    "torch.empty(20, 30, dtype=torch.bool).bernoulli_(torch.arange(30.0) / 30)",
    "F.dropout(torch.ones(20, 30).t(), 0.5)",
    "F.dropout(torch.ones(20, 30)[:, ::3], 0.5)",
    "F.dropout(torch.ones(601)[1:], 0.5)",
    "F.dropout(torch.ones(1200002), 0.5)",
    "F.dropout(torch.ones(600), 0.5, inplace=True)",
    "F.dropout2d(torch.ones(8, 8, 2, 2), 0.5)",
    "torch.nn.Linear(30, 20).weight",
]

UNARY = "exp log sqrt rsqrt reciprocal sin tanh sigmoid erf log1p expm1 square logit"
ACTIVATIONS = "silu gelu softplus mish elu selu hardswish hardsigmoid leaky_relu logsigmoid softsign tanhshrink glu"
PIECEWISE = "relu relu6 leaky_relu elu hardswish hardsigmoid hardtanh"
REDUCTIONS = "sum mean var std logsumexp cumsum softmax log_softmax"
ON_HALVES = [
    *("x + y", "x * y", "x / y", "x + 0.1", "0.1 - x", "x * 0.3", "x / 0.3", "0.3 / x", "x % 0.3", "x // 0.3"),
    *("x ** 3", "x ** -2", "y ** 0.3", "y ** x", "1.7 ** x", "x.add(y, alpha=0.3)", "x.clone().sub_(0.7)"),
    *("x * torch.tensor(0.3)", "x * torch.tensor(0.3, device='cpu')", "x.lerp(y, 0.3)", "x.addcmul(y, y, value=0.3)"),
    *("x.addcdiv(y, y + 1)", "x.clamp(-0.3, 0.3)", "x * 0 + 0.1 == 0.1", "x.where(x > 0, 0.1)"),
    *(f"torch.{op}(y / 4)" for op in UNARY.split()),
    *(f"F.{op}(x)" for op in ACTIVATIONS.split()),
    *(f"gradient(F.{op}, x)" for op in ACTIVATIONS.split()),
    *(f"gradient(F.{op}, torch.arange(-7, 8).to(x))" for op in PIECEWISE.split()),
    *(f"gradient(torch.{op}, y)" for op in ("tanh", "sigmoid", "rsqrt")),
    *(f"x.{op}({axis})" for op in REDUCTIONS.split() for axis in (0, 1)),
    *("x.norm(dim=1)", "y[:, :4].prod(1)", "x.softmax(1, dtype=torch.float32)", "x.sum(1, dtype=torch.float32)"),
    *("gradient(lambda x: x.softmax(1), x)", "gradient(lambda x: x.log_softmax(1), x)"),
    *(
        "x @ y.t()",
        "F.linear(x, y, y[0, :32])",
        "x.fmod(0.3)",
        "x.atan2(y[0, 0].float())",
        "x + torch.tensor(0.1)",
        "y ** -0.5",
        "F.linear(x, y, y[:, 0])",
        "torch.bmm(x.view(4, 8, 48), y.view(4, 48, 8))",
    ),
    *("F.conv1d(x[None], y.view(16, 32, 3))", "F.avg_pool1d(x, 3)", "F.normalize(x)", "F.gelu(x, approximate='tanh')"),
    *(f"torch.native_layer_norm(x, (48,), y[0], y[1], 1e-5)[{part}]" for part in range(3)),
    *(
        form.format(norm)
        for norm in (
            "F.layer_norm(x, (48,), y[0], y[1])",
            "F.rms_norm(x, (48,), y[0])",
            "F.group_norm(x, 4, y[0], y[1])",
            "F.batch_norm(x, None, None, y[0], y[1], True)",
            "F.cross_entropy(x, torch.arange(32), reduction='none')",
            "F.cross_entropy(x, torch.arange(32))",
            "F.mse_loss(x, y, reduction='none')",
            "F.smooth_l1_loss(x, y, reduction='none')",
            "F.huber_loss(x, y, reduction='none')",
        )
        for form in ("{}", "gradient(lambda x: {}, x)")
    ),
    *(
        f"autocast(lambda: {call}, x.dtype)"
        for call in (
            *("F.linear(x.float(), y.float() / 3)", "F.conv1d(x.float()[None], y.view(16, 32, 3))", "x.softmax(1)"),
            *("x.sum(1)", "x.mean(1)", "x.exp()", "x ** 2", "x.cumsum(1)", "F.softplus(x)", "F.silu(x)"),
            *("F.layer_norm(x, (48,))", "F.mse_loss(x, y)", "x.addcmul(y, y.float())"),
            *("F.cross_entropy(x, torch.arange(32))", "F.batch_norm(x, None, None, y[0].float(), None, True)"),
        )
    ),
]
HALVES = ("float16", "bfloat16")


def gradient(function, x):
    result = function(x := x.clone().requires_grad_())
    weights = (torch.arange(result.numel()) % 13 + 3) / 8
    return torch.autograd.grad(result, x, weights.view(result.shape).to(result.dtype))[0]


def autocast(function, dtype):
    with torch.autocast("cuda", dtype):
        return function()


def evaluate(expression, **names):
    with torch.device("cuda"):
        result = eval(expression, {"torch": torch, "F": functional, "gradient": gradient, "autocast": autocast} | names)
    flat = result.detach().cpu().flatten()
    kept = flat[torch.linspace(0, len(flat) - 1, min(KEPT, len(flat)), dtype=torch.float64).long()]
    return {"type": str(result.dtype), "bytes": kept.view(torch.uint8).numpy().tobytes().hex()}


def drawn(expression):
    """The seed and the place in its stream differ from case to case."""
    torch.manual_seed(len(expression) ** 7)
    generator = torch.cuda.default_generators[0]
    generator.set_offset(len(expression) % 3 * 40)
    return evaluate(expression) | {"offset": generator.get_offset()}


def computed(expression, half):
    steps = torch.arange(32 * 48).view(32, 48)
    x, y = (steps**2 * 7919 % 6007 - 3003.5) / 1024, (steps**2 * 104729 % 3001 + 300) / 1024
    return evaluate(expression, x=x.to(getattr(torch, half)).cuda(), y=y.to(getattr(torch, half)).cuda())


if __name__ == "__main__":
    gpu = torch.cuda.get_device_properties(0)
    threads = gpu.multi_processor_count * gpu.max_threads_per_multi_processor
    answers = {"made with": {"gpu": gpu.name, "threads": threads, "torch": torch.__version__}}
    answers |= {expression: drawn(expression) for expression in DRAWS}
    answers |= {f"{half}: {expression}": computed(expression, half) for expression in ON_HALVES for half in HALVES}
    lines = (f"{json.dumps(case)}: {json.dumps(answer)}" for case, answer in answers.items())
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
