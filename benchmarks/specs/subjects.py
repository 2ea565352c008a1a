"""The kernels in the language that `KERNELS` names: cuda, or triton."""

import importlib
import os

kernels = importlib.import_module(os.environ.get("KERNELS", "cuda") + "_kernels")
OPTIONS = {"arrays": kernels.ARRAYS, "backward": False, "dtypes": os.environ.get("DTYPES", "float32").split()}
