"""ATFNet in PyTorch, from torch's own layers and autograd. Its parameters have the names of ours, with _ for a dot."""

import math

import torch
from torch import nn
from torch.nn import functional


class TorchAtfnet(nn.Module):
    def __init__(self, settings, parameters, dropout=0.0):
        super().__init__()
        self.settings, self.dropout = settings, dropout
        self.values = nn.ParameterDict({name.replace(".", "_"): torch.tensor(x) for name, x in parameters.items()})
        self.positions = {}

    def forward(self, history, *, extra_losses=True):
        length, horizon = self.settings.history, self.settings.horizon
        series, weight = self.from_spectrum(history)
        blend = torch.lerp(self.from_patches(history), series.real[..., length : length + horizon], weight[..., None])
        if not extra_losses:
            return blend
        return blend, (series.real[..., :length] - history).square().sum() / 2, series.imag.square().sum() / 2

    def from_patches(self, x):
        s = self.settings
        variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
        sigma = (variance + 1e-5).sqrt()
        y = (x - mean) / sigma + self.encoding(x)
        h = self.drop(self.linear("t_embed", y[..., (s.history - s.patch) % s.stride :].unfold(-1, s.patch, s.stride)))
        for n in range(s.layers):
            q, k, v = (part.flatten(0, -4) for part in self.heads(f"t_{n}", self.norm(f"t_{n}_attention_norm", h)))
            mixed = functional.scaled_dot_product_attention(q, k, v).transpose(-2, -3).reshape(h.shape)
            h = h + self.drop(self.linear(f"t_{n}_out", mixed))
            hidden = functional.gelu(self.linear(f"t_{n}_up", self.norm(f"t_{n}_feed_norm", h)), approximate="tanh")
            h = h + self.drop(self.linear(f"t_{n}_down", hidden))
        return self.linear("t_project", h.flatten(-2)) * sigma + mean

    def from_spectrum(self, x):
        s = self.settings
        z = torch.fft.fft(x, 2 ** math.ceil(math.log2(s.history + s.horizon)))
        mean = z.mean(-1, keepdim=True)
        sigma = z.std(-1, correction=0, keepdim=True)
        y = (z - mean) / sigma
        h = self.linear("f_embed", y)
        for n in range(s.spectral_layers):
            q, k, v = self.heads(f"f_{n}", h)
            shares = ((q @ k.mT).abs() / math.sqrt(q.shape[-1])).softmax(-1)
            h = h + self.linear(f"f_{n}_out", (shares.to(v.dtype) @ v).transpose(-2, -3).flatten(-2))
        return torch.fft.ifft((y + self.linear("f_project", h)) * sigma + mean), self.weight(x, z)

    def weight(self, x, z):
        if self.settings.weighting == "main":
            return z.abs().amax(-1) / z.abs().sum(-1)
        energy = torch.fft.rfft(x - x.mean(-1, keepdim=True), z.shape[-1])[..., 1:].abs().square()
        bins, peak = torch.arange(1, energy.shape[-1] + 1, device=x.device), energy.argmax(-1, keepdim=True) + 1
        return (energy * ((bins % peak == 0) & (bins <= 3 * peak))).sum(-1) / energy.sum(-1)

    def encoding(self, x):
        count, length = x.shape[-2:]
        if count not in self.positions:
            series = torch.arange(count, dtype=torch.float64)[:, None]
            angles = torch.arange(length) * 1e4 ** (-2 * (series // 2) / count)
            self.positions[count] = torch.where(series % 2 == 0, angles.sin(), angles.cos()).to(x)
        return self.positions[count]

    def heads(self, name, x):
        maps = (self.linear(f"{name}_{part}", x) for part in ("query", "key", "value"))
        return [part.unflatten(-1, (self.settings.heads, -1)).transpose(-2, -3) for part in maps]

    def linear(self, name, x):
        return functional.linear(x, self.values[f"{name}_weight"], self.values.get(f"{name}_bias"))

    def norm(self, name, x):
        return functional.layer_norm(x, x.shape[-1:], self.values[f"{name}_gain"], self.values[f"{name}_bias"])

    def drop(self, x):
        return functional.dropout(x, self.dropout) if self.dropout else x
