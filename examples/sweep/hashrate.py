"""Trade the gap between a coin's price and its network's hashrate, each taken against its own average."""

from kernelbite.strategy import HOLD, col, param, when

close, rate = col("close"), col("hashrate")
spread = close / close.ema(param("smooth")) - rate / rate.ema(param("smooth"))
z = spread.zscore(param("zwin"))
target = when(z < -param("enter"), 0.5, when(z > param("enter"), -0.5, when(z > param("leave"), 0.0, HOLD)))
