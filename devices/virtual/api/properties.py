"""What the device says of itself: an A100's limits, with the simulator's memory."""

from typing import Any

from kernelbite.devices.virtual import _limits, memory

PROCESSORS = _limits.PROCESSORS
THREADS_OF_A_PROCESSOR = _limits.THREADS_OF_A_PROCESSOR
BLOCKS_OF_A_PROCESSOR = 32
REGISTERS_OF_A_PROCESSOR = _limits.MOST_REGISTERS
SHARED_OF_A_PROCESSOR = _limits.SHARED_OF_A_PROCESSOR
USUAL_SHARED, MOST_SHARED, RESERVED_SHARED = _limits.USUAL_SHARED_BYTES, _limits.MOST_SHARED_BYTES, 1024
BUS = "0000:00:00.0"

_BLOCK, _GRID = _limits.LARGEST_BLOCK, _limits.LARGEST_GRID
_FACTS = (  # the name among the properties, the name of the attribute, and the value
    ("major", "ComputeCapabilityMajor", 8),
    ("minor", "ComputeCapabilityMinor", 0),
    ("warpSize", "WarpSize", 32),
    ("multiProcessorCount", "MultiProcessorCount", PROCESSORS),
    ("maxThreadsPerBlock", "MaxThreadsPerBlock", _limits.MOST_THREADS),
    ("maxThreadsPerMultiProcessor", "MaxThreadsPerMultiProcessor", THREADS_OF_A_PROCESSOR),
    ("maxBlocksPerMultiProcessor", "MaxBlocksPerMultiprocessor", BLOCKS_OF_A_PROCESSOR),
    ("regsPerBlock", "MaxRegistersPerBlock", REGISTERS_OF_A_PROCESSOR),
    ("regsPerMultiprocessor", "MaxRegistersPerMultiprocessor", REGISTERS_OF_A_PROCESSOR),
    ("sharedMemPerBlock", "MaxSharedMemoryPerBlock", USUAL_SHARED),
    ("sharedMemPerBlockOptin", "MaxSharedMemoryPerBlockOptin", MOST_SHARED),
    ("sharedMemPerMultiprocessor", "MaxSharedMemoryPerMultiprocessor", SHARED_OF_A_PROCESSOR),
    ("reservedSharedMemPerBlock", "ReservedSharedMemoryPerBlock", RESERVED_SHARED),
    ("totalConstMem", "TotalConstantMemory", 65536),
    ("l2CacheSize", "L2CacheSize", _limits.L2_BYTES),
    ("clockRate", "ClockRate", _limits.CLOCK_KHZ),
    ("memoryClockRate", "MemoryClockRate", _limits.MEMORY_CLOCK_KHZ),
    ("memoryBusWidth", "GlobalMemoryBusWidth", _limits.BUS_BITS),
    ("textureAlignment", "TextureAlignment", 512),
    ("texturePitchAlignment", "TexturePitchAlignment", 32),
    ("asyncEngineCount", "AsyncEngineCount", 3),
    ("concurrentKernels", "ConcurrentKernels", 1),
    ("deviceOverlap", "GpuOverlap", 1),
    ("streamPrioritiesSupported", "StreamPrioritiesSupported", 1),
    ("cooperativeLaunch", "CooperativeLaunch", 1),
    ("unifiedAddressing", "UnifiedAddressing", 1),
    ("canMapHostMemory", "CanMapHostMemory", 1),
    ("managedMemory", "ManagedMemory", 1),
    ("concurrentManagedAccess", "ConcurrentManagedAccess", 1),
    ("pageableMemoryAccess", "PageableMemoryAccess", 0),
    ("integrated", "Integrated", 0),
    ("isMultiGpuBoard", "IsMultiGpuBoard", 0),
    ("kernelExecTimeoutEnabled", "KernelExecTimeout", 0),
    ("computeMode", "ComputeMode", 0),
    ("ECCEnabled", "EccEnabled", 0),
    ("tccDriver", "TccDriver", 0),
    ("pciDomainID", "PciDomainId", 0),
    ("pciBusID", "PciBusId", 0),
    ("pciDeviceID", "PciDeviceId", 0),
)

ATTRIBUTES = {
    **{attribute: value for _, attribute, value in _FACTS},
    **{f"MaxBlockDim{axis}": size for axis, size in zip("XYZ", _BLOCK, strict=True)},
    **{f"MaxGridDim{axis}": size for axis, size in zip("XYZ", _GRID, strict=True)},
    "MemoryPoolsSupported": 1,
}


def properties() -> dict[str, Any]:
    named = {"name": b"cuda-sim", "uuid": b"kernelbite's sim", "totalGlobalMem": memory.capacity()}
    return named | {"maxThreadsDim": _BLOCK, "maxGridSize": _GRID} | {name: value for name, _, value in _FACTS}
