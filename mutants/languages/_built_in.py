"""Our operators, and what finds the sites of each in each language."""

from kernelbite.mutants.languages.operators import Operator


def _in_c(*finders: str) -> dict[str, list[str]]:
    places = [f"kernelbite.mutants.languages.c.operators.{one}" for one in finders]
    return {"opencl": places, "cuda": places}


def _in_triton(*finders: str) -> dict[str, list[str]]:
    return {"triton": [f"kernelbite.mutants.languages.triton.{one}" for one in finders]}


def _in_a_launch(finder: str) -> dict[str, list[str]]:
    return {"nvcc": [f"kernelbite.mutants.languages.c.compiled.operators:{finder}"]}


EPSILON = Operator(_in_c("numerics:epsilon") | _in_triton("numerics:epsilon"))
NAN_COUNT = Operator(_in_c("numerics:nan_counts") | _in_triton("numerics:missing_values"))
FMAD = Operator(_in_c("settings:SETTINGS") | _in_triton())  # an option of the kernel, which its analysis proposes
FAST_MATH = Operator(_in_c("settings:SETTINGS") | _in_triton("numerics:fast_math"))
PRECISION = Operator(_in_c("numerics:precision") | _in_triton("numerics:casts"))
BARRIER = Operator(_in_c("statements:statements") | _in_triton("expressions:statements"))
ATOMIC = Operator(_in_c("statements:statements") | _in_triton("expressions:statements"))
BOUNDS = Operator(_in_c("statements:statements", "expressions:expressions") | _in_triton("expressions:ends"))
ARITHMETIC = Operator(_in_c("expressions:expressions") | _in_triton("expressions:signs"))
COMPARISON = Operator(_in_c("expressions:expressions") | _in_triton("expressions:conditions"))
CONSTANT = Operator(_in_c("expressions:expressions") | _in_triton("expressions:constants"))
CALL = Operator(_in_c("expressions:expressions") | _in_triton("expressions:calls"))
STATEMENT = Operator(_in_c("statements:statements", "expressions:expressions") | _in_triton("expressions:statements"))
INPUT = Operator(_in_c("arguments:inputs") | _in_triton("tiles:inputs"))
MASK = Operator(_in_triton("tiles:masks"))
OTHER = Operator(_in_triton("tiles:padding"))
CAST = Operator(_in_triton("numerics:casts"))
STRIDE = Operator(_in_triton("tiles:strides"))
AXIS = Operator(_in_triton("tiles:axes"))
PROGRAM_ID = Operator(_in_triton("tiles:axes"))
ACCUMULATOR = Operator(_in_c("ranges:halves") | _in_triton("numerics:accumulators"))
FIRST_ELEMENT = Operator(_in_c("arguments:first_elements") | _in_triton("omissions:first_elements"))
OUTPUT = Operator(_in_c("arguments:outputs") | _in_triton("omissions:outputs"))
SWAP = Operator(_in_c("arguments:swaps") | _in_triton("omissions:swaps"))
TERM = Operator(_in_c("omissions:omissions") | _in_triton("omissions:parts"))
FLOOR = Operator(_in_c("omissions:omissions") | _in_triton("omissions:parts"))
GUARD = Operator(_in_c("omissions:omissions") | _in_triton("omissions:parts"))
INFINITY = Operator(_in_c("ranges:infinities") | _in_triton("omissions:numbers"))
INT32 = Operator(_in_c("ranges:wide_integers") | _in_triton("omissions:wide_integers"))
HALF = Operator(_in_c("ranges:halves") | _in_triton("omissions:halves"))
ROUNDING = Operator(_in_c("ranges:roundings") | _in_triton("omissions:roundings"))
DIGIT = Operator(_in_c("ranges:digits") | _in_triton("omissions:numbers"))
GRID = Operator(_in_a_launch("grids"))
LAUNCH_AXES = Operator(_in_a_launch("axes"))
SHARED_BYTES = Operator(_in_a_launch("shared_bytes"))
