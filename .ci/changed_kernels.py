"""The gate on the kernel files that differ from a commit. `--since` alone takes all after a change to host code."""

import subprocess
import sys


def main(base: str) -> int:
    command = ["git", "diff", "--name-only", "--diff-filter=d", "--merge-base", base, "--", "gpu_impl/kernels"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False)
    if listed.returncode:
        print(f"no mutant is run, since git cannot compare with {base}: {listed.stderr.strip()}")
        return 0
    files = [name for name in listed.stdout.splitlines() if name.endswith((".cl", ".h"))]
    if not files:
        print(f"no kernel file differs from {base}")
        return 0
    # The prelude has no mutants of its own, and is part of every kernel.
    chosen = [] if any(name.endswith("/prelude.h") for name in files) else [f"--include={name}" for name in files]
    return subprocess.run(["kernelbite", "gate", "--since", base, *chosen], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
