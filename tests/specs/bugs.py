"""Bugs to plant in kernels.py, ten or more for each family. Each is: the spec, the type, the function to edit, the
text to replace and its replacement, and words that the failure must hold."""

F32, F16, BF16, F64 = "float32", "float16", "bfloat16", "float64"

HALF_TOTAL = "total", "globals()[ORDER](x)", "forwards(x.astype(half)).astype(x.dtype)"
HALF_TILES = "total", "globals()[ORDER](x)", "tiles(x.astype(half)).astype(x.dtype)"
SINGLE_TOTAL = "total", "globals()[ORDER](x)", "pairwise(x.astype(np.float32)).astype(x.dtype)"
NO_TAIL = "total", "(x)\n", "(x[..., : x.shape[-1] // 4 * 4 or None])\n"
FIRST_4096 = "total", "(x)\n", "(x[..., :4096])\n"
ONE_PASS = "variance", "average(np.square(x - average(x)))", "average(x * x) - np.square(average(x))"
PADDED = "variance", "average(np.square(x - average(x)))", "total(np.square(padded(x, 32) - average(x))) / x.shape[-1]"
AS_CONTIGUOUS = "np.lib.stride_tricks.as_strided(x, strides=np.empty(x.shape, x.dtype).strides)"
NO_STRIDES = "load", "return x.astype", f"return {AS_CONTIGUOUS}.astype"
NO_OFFSET = "load", "return x.astype", "return (np.roll(x, 1) if x.ctypes.data % 16 else x).astype"
LAST_STRIDES = (
    "kernel",
    "function(*map(load, arguments))",
    (f"function(*map(load, arguments[:-1]), load((lambda x: {AS_CONTIGUOUS})(arguments[-1])))"),
)
IN_PLACE = "kernel", "return result.astype(half)", "arguments[0][...] = result; return arguments[0]"
TRUNCATED = "kernel", "result.astype(half)", "(result.view(np.uint32) & 0xFFFF0000).view(np.float32).astype(half)"
STATE = (
    "kernel",
    "return result.astype(half)",
    ("vars(launch)['sum'] = result + vars(launch).get('sum', 0); return launch.sum.astype(half)"),
)

REDUCTIONS = [
    ("sum", F16, *HALF_TOTAL, "float16's roundings"),
    ("mean", BF16, *HALF_TILES, "bfloat16's roundings"),
    ("sum", F64, *SINGLE_TOTAL, "float32's roundings"),
    ("sum", F32, *NO_TAIL, "tail of a row"),
    ("sum", BF16, *FIRST_4096, "long row cut short"),
    ("sum", F32, *STATE, "first run was right"),
    ("var", F32, *ONE_PASS, "one-pass variance"),
    ("var", F16, *ONE_PASS, "one-pass variance"),
    ("var", BF16, *ONE_PASS, "one-pass variance"),
    ("var", F64, *ONE_PASS, "one-pass variance"),
    ("var", F32, "var", "[..., 0]", "[..., 0] * x.shape[-1] / (x.shape[-1] - 1)", "n - 1"),
    ("max", F32, "max", "x.max(-1)", "x.max(-1, initial=0)", "starts from 0"),
    ("max", F32, "max", "x.max(-1)", "x.max(-1, initial=-1e9)", "starts? from a finite"),
    ("max", F32, "max", "x.max(-1)", "np.fmax.reduce(x, -1)", "NaN lost"),
    ("max", F32, "max_backward", " / chosen.sum(-1, keepdims=True)", "", "tie"),
    (
        "argmax",
        F32,
        "argmax",
        "load(x).argmax(-1)",
        "(x.shape[-1] - 1 - load(x)[..., ::-1].argmax(-1))",
        "last maximum",
    ),
    ("argmax", BF16, "argmax", "np.int32", "np.uint16", "longest"),
    ("max", F32, "max", "x.max(-1)", "x.max(-1, initial=np.finfo(x.dtype).tiny)", "FLT_MIN"),
    ("sum", BF16, "total", "(x)\n", "(x if x.shape[-1] % 8 else x[..., :2048])\n", "width-4096"),
    ("mean", F32, "total", "(x)\n", "(x[np.arange(len(x)) % 4096])\n", "most-rows"),
    ("cumsum", F32, "cumsum", "scanned(x)", "scanned(x) - x", "own element"),
    ("cumsum", F32, "cumsum_backward", "scanned(grad[..., ::-1])[..., ::-1]", "scanned(grad)", "gradient of x"),
    ("mean", F32, "mean_backward", " / x.shape[-1]", "", "32 times"),
]

SOFTMAX = [
    ("softmax", F32, "shares", "exp(x - top) * (1 / sums)", "exp(x) / total(exp(x))", "overflow"),
    ("softmax", F32, "running", "[..., :1], -np.inf)", "[..., :1], 0)", "start from"),
    ("softmax", BF16, "running", "[..., :1], -np.inf)", "[..., :1], -1e4)", "start from a finite"),
    ("softmax", F32, "running", "tile.max(-1,", "tile[..., :1024].max(-1,", "left out"),
    ("softmax", F32, "shares", "running(x)", "running(padded(x, 32))", "padding"),
    ("softmax", F32, "shares", "(1 / sums)", "(1 / (sums + 1e-6))", "width"),
    ("softmax", F16, *HALF_TOTAL, "float16's roundings"),
    ("softmax", BF16, *TRUNCATED, "bfloat16's roundings"),
    ("softmax", F32, *NO_STRIDES, "strides ignored"),
    ("softmax", F32, *IN_PLACE, "writes to its input x"),
    ("softmax", F32, "softmax_backward", "total(grad * y)", "total(grad) * y", "gradient of x"),
    ("log_softmax", F32, "log_softmax", "x - log_total(x)", "np.log(shares(x))", "overflow"),
    ("logsumexp", F32, "running", "np.where(grown == -np.inf, 0, grown)", "grown", "-inf - -inf"),
    ("logsumexp", F32, "log_total", "top + np.log", "np.log", "not added back"),
    ("logsumexp", BF16, *HALF_TOTAL, "half precision|roundings"),
]

CROSS_ENTROPY = [
    ("cross_entropy", F32, "cross_entropy", "targets == -100", "False", "not ignored"),
    ("cross_entropy", F32, "cross_entropy", "targets == -100", "targets == -1", "not ignored"),
    ("cross_entropy", F32, "cross_entropy", "targets == -100", "targets <= 0", "bound"),
    ("cross_entropy", F32, "cross_entropy", "np.maximum(targets, 0)", "np.maximum(targets, 0) % 65536", "long|lane"),
    ("cross_entropy", F32, "cross_entropy", "log_total(logits)", "np.log(total(exp(logits)))", "overflow"),
    ("cross_entropy", F32, "cross_entropy", "log_total(logits)", "log_total(padded(logits, 8))", "padding"),
    ("cross_entropy", F32, "cross_entropy", "- picked", "- picked.clip(-100)", "finite number"),
    ("cross_entropy", F32, "cross_entropy", "0, log_total", "0 * picked, log_total", "0 . inf"),
    ("cross_entropy", F16, *HALF_TOTAL, "half precision|roundings"),
    ("cross_entropy", F32, *NO_STRIDES, "strides ignored"),
    ("cross_entropy", F32, "cross_entropy_backward", "targets[:, None] == -100", "False", "gradient of logits"),
    ("cross_entropy", F32, "cross_entropy_backward", "grad[:, None]", "grad[0]", "gradient of logits"),
    ("cross_entropy", BF16, "cross_entropy_backward", "grad[:, None]", "grad[:, None] / len(grad)", "0.12.* times"),
]

NORMS = [
    ("layer_norm", F32, *ONE_PASS, "one-pass variance"),
    ("layer_norm", F16, *ONE_PASS, "one-pass variance"),
    ("layer_norm", BF16, *ONE_PASS, "one-pass variance"),
    ("layer_norm", BF16, *PADDED, "lanes past the row's end"),
    ("layer_norm", F32, "layer_norm", "variance(x) + eps)", "variance(x) + 1e-5)", "eps is ignored"),
    ("layer_norm", F32, "layer_norm", "np.sqrt(variance(x) + eps)", "(np.sqrt(variance(x)) + eps)", "outside the root"),
    ("layer_norm", F32, "layer_norm", "+ eps", "+ np.fmax(eps, 1e-6)", "tiny-eps.*eps is ignored"),
    ("layer_norm", F32, "layer_norm", "+ bias", "+ bias * weight", "before the weight"),
    ("layer_norm", F16, "layer_norm", " + bias", "", "bias is ignored"),
    ("layer_norm", F32, "layer_norm_backward", " - average(weighted)", "", "gradient of x"),
    ("layer_norm", F32, "layer_norm_backward", "columns(grad)", "columns(grad[:256])", "gradient of bias"),
    ("layer_norm", F32, *NO_OFFSET, "aligned"),
    ("rms_norm", BF16, "rms_norm", " * weight", "", "weight is ignored"),
    ("rms_norm", F32, "rms_norm", " + eps", "", "eps is ignored"),
    ("rms_norm", F16, "rms_norm", "x * x", "np.square(x.astype(half)).astype(x.dtype)", "square kept in half"),
    ("rms_norm", BF16, *HALF_TOTAL, "bfloat16's roundings"),
    ("rms_norm", BF16, "columns", "total(x.reshape", "forwards(x.astype(half).reshape", "gradient of weight"),
    ("rms_norm", F32, "rms_norm_backward", "average(weighted * x)", "average(grad * x)", "gradient of x"),
]

ACTIVATIONS = [
    ("gelu", F32, "gelu", "normal(x)", "0.5 * (1 + squashed(x))", "tanh form"),
    ("gelu", BF16, "gelu", "normal(x)", "logistic(1.702 * x)", "bound"),
    ("gelu", F64, "normal", "0.7071067811865476", "0.70710678", "float32's roundings"),
    ("gelu_tanh", F32, "squashed", "0.044715", "0.04472", "constant"),
    ("gelu_tanh", F32, "gelu_tanh_backward", "3 * 0.044715", "0.044715", "gradient of x"),
    ("tanh", F32, "tanh", "hyperbolic(x)", "(exp(2 * x) - 1) / (exp(2 * x) + 1)", "overflow"),
    ("sigmoid", F32, "sigmoid", "logistic(x)", "exp(x) / (1 + exp(x))", "overflow"),
    ("sigmoid", F32, "sigmoid", "logistic(x)", "logistic(x.clip(-30, 30))", "clamped"),
    ("silu", F32, "silu", "return x / (1 + exp(-x))", "return np.nan_to_num(x / (1 + exp(-x)))", "NaN lost"),
    (
        "silu",
        F32,
        "silu",
        "x / (1 + exp(-x))",
        "np.where(np.arange(x.size).reshape(x.shape) < x.size // 4 * 4, x * logistic(x), 0)",
        "tail",
    ),
    ("silu", F32, "silu_slope", "(1 + x * (1 - logistic(x)))", "1", "gradient of x"),
    ("swiglu", F32, "swiglu", "stored(a * logistic(a)) * b", "b * logistic(b) * a", "swapped"),
    ("swiglu", BF16, "swiglu", "* b", "* b.clip(-7, 7)", "large-b.*clamped"),
    ("swiglu", F32, *LAST_STRIDES, "strides ignored"),
]

MATMUL = [
    ("matmul", F16, *HALF_TOTAL, "float16's roundings"),
    ("matmul", BF16, *HALF_TILES, "bfloat16's roundings"),
    ("matmul", F64, *SINGLE_TOTAL, "float32's roundings"),
    ("matmul", F32, *NO_TAIL, "tail of a row"),
    ("matmul", F32, *FIRST_4096, "long row cut short"),
    ("matmul", F32, *LAST_STRIDES, "strides ignored"),
    ("matmul", F32, *STATE, "first run was right"),
    (
        "matmul",
        F32,
        "matmul",
        "dot(a, b)",
        "dot(*((x.view('u4') & 0xFFFFE000).view('f4') for x in (a, b)))",
        "tf32=True",
    ),
    ("matmul", F32, "matmul", "dot(a, b)", "dot(a, b).T.reshape(len(a), -1)", "transposition"),
    ("matmul", F32, "matmul", "dot(a, b)", "dot(a, b) * (np.arange(len(a)) < 128)[:, None]", "unwritten tail"),
    ("matmul", F32, "matmul", "dot(a, b)", "dot(a, b[:, np.minimum(range(b.shape[1]), len(a) - 1)])", "width|shape"),
    ("matmul", F32, "matmul_backward", "dot(a.T, grad)", "dot(a.T, grad) * 0", "gradient of b.*never written"),
]

ATTENTION = [
    ("attention", F32, "scores", " * q.shape[-1] ** -0.5", "", "not scaled"),
    ("attention", F32, "scores", "q.shape[-1] ** -0.5", "q.shape[-2] ** -0.5", "width|shape"),
    ("attention", F32, "scores", "q.shape[-1] **", "(1 << (q.shape[-1] - 1).bit_length()) **", "padded"),
    ("attention", F32, "scores", "later & causal", "later & (causal and q.shape[-1] < 64)", "causal is ignored"),
    ("attention", F32, "scores", "later & causal", "later & False", "causal is ignored"),
    ("attention", BF16, "scores", "> np.arange(q.shape[-2])", "> 1 + np.arange(q.shape[-2])", "off by one"),
    ("attention", F32, "scores", "-np.inf", "np.float32(-1e9)", "finite number"),
    (
        "attention",
        F16,
        "scores",
        "dot(q, k.swapaxes(-1, -2))",
        "stored(dot(q, k.swapaxes(-1, -2)))",
        "half precision|overflow",
    ),
    ("attention", F32, "attended", "out * shrink", "out", "shape|rescal"),
    ("attention", F32, "attended", "causal), -np.inf", "causal), np.float32(0)", "start from 0|overflow"),
    ("attention", F32, "attended", "range(0, k.shape[-2]", "range(0, q.shape[-2]", "shape"),
    ("attention", F32, "attention", "(q, k, v, causal)[0]", "(q, k[:1], v, causal)[0]", "shape"),
    ("attention", F32, "attention", "(q, k, v, causal)[0]", "(q, np.nan_to_num(k), v, causal)[0]", "NaN in k or v"),
    ("attention", F32, "attention", "(q, k, v, causal)[0]", "(q, k, np.nan_to_num(v), causal)[0]", "NaN in k or v"),
    ("attention", BF16, *HALF_TOTAL, "roundings|half precision"),
    ("attention", F32, *NO_STRIDES, "strides ignored"),
    ("attention", F32, "attention_backward", " - total(grad * stored(out))", "", "gradient of q"),
    ("attention", F16, "attention_backward", "scores(q, k, causal)", "scores(q, k, False)", "causal mask"),
]

ROPE = [
    ("rope", F32, "turned", "[-second, first]", "[second, -first]", "other way"),
    ("rope", F32, "turned", "[-second, first]", "[second, first]", "bound"),
    (
        "rope",
        F32,
        "turned",
        "np.concatenate([-second, first], -1)",
        "np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)",
        "neighbours",
    ),
    ("rope", F32, "rope", "turned(x, cos, sin)", "turned(x, sin, cos)", "bound"),
    ("rope", F32, "rope", "turned(x, cos, sin)", "turned(x, cos[np.arange(len(cos)) % 4096], sin)", "shape"),
    ("rope", F32, "rope", "turned(x, cos, sin)", "turned(x[:, np.arange(x.shape[1]) % 32], cos, sin)", "shape"),
    (
        "rope",
        F32,
        "rope",
        "turned(x, cos, sin)",
        "turned(x, cos.astype('f2'), sin.astype('f2'))",
        "float16's roundings",
    ),
    (
        "rope",
        F32,
        "rope",
        "turned(x, cos, sin)",
        "np.where(np.arange(x.shape[-1]) < 128, turned(x, cos, sin), x)",
        "width",
    ),
    ("rope", F32, *IN_PLACE, "writes to its input x"),
    ("rope", F16, *NO_STRIDES, "strides ignored"),
    ("rope", BF16, "rope_backward", "-sin", "sin", "gradient of x"),
]

FFT = [
    ("fft", F32, "fft", "-1)", "1)", "inverse"),
    ("fft", F32, "fft", "-1)", "-1) / z.shape[-1]", "0.03125 times"),
    ("fft", F32, "fft", "(z, -1)", "(z.real + 0j, -1)", "bound"),
    ("fft", F64, "transform", ".astype(z.dtype)", ".astype(np.complex64)", "float32's roundings"),
    ("fft", F32, "transform", "np.pi", "3.1415", "constant|twiddles"),
    (
        "fft",
        F32,
        "transform",
        "odd * twiddles[: n // 2]",
        "odd * np.full(n // 2, twiddles[1]).cumprod() / twiddles[1]",
        "recurrence",
    ),
    ("fft", F32, "transform", "twiddles[: n // 2]", "twiddles[np.arange(n // 2) % 1024]", "long row"),
    ("fft", F32, "fft", "transform(z, -1)", "transform(z, -1) * (z.shape[-1] > 1)", "never written"),
    ("fft", F32, *IN_PLACE, "writes to its input z"),
    ("fft", F32, *NO_STRIDES, "strides ignored"),
    ("fft", F32, "fft_backward", "grad, 1", "grad, -1", "gradient of z"),
]

SLIDING = "np.diff(np.nan_to_num(delayed(x, window)).cumsum(-1)[..., np.arange(x.shape[-1])[:, None] + [0, window]])"
WINDOWED = [
    (
        "rolling_sum",
        F64,
        "rolling_sum",
        "total(windows(x, window))",
        f"({SLIDING} + 0 * total(windows(x, window)))",
        "outlier",
    ),
    ("rolling_sum", F32, "rolling_sum", "windows(x, window)", "windows(x, window + 1)", "one bar"),
    ("rolling_mean", F64, "rolling_mean", "windows(x, window)", "windows(np.nan_to_num(x), window)", "missing bars"),
    ("rolling_mean", F16, *HALF_TOTAL, "float16's roundings"),
    ("rolling_std", F64, *ONE_PASS, "one-pass|outlier|equal bars"),
    ("rolling_std", F32, "rolling_std", "[..., 0]", "[..., 0] * (window / (window - 1)) ** 0.5", "ddof"),
    ("zscore", F64, "zscore", "bars.min(-1) == bars.max(-1)", "False", "equal"),
    ("rolling_max", F32, "delayed", "np.isfinite(x)", "~np.isnan(x)", "infinity"),
    ("rolling_min", F32, "rolling_min", ".min(-1)", ".min(-1, initial=1e9)", "finite|outlier"),
    ("ema", F32, "ema", "np.where(np.isnan(now), state, stepped)", "stepped", "gap"),
    ("rsi", F32, "rsi", "count <= period", "count < 0", "bound"),
    ("roc", F32, "roc", "then == 0", "False", "zero"),
]

BUGS = [*REDUCTIONS, *SOFTMAX, *CROSS_ENTROPY, *NORMS, *ACTIVATIONS, *MATMUL, *ATTENTION, *ROPE, *FFT, *WINDOWED]
