# Copy it to .github/workflows/. It needs no GPU; for CUDA kernels, set the device to cuda-sim.
name: kernelbite
on: pull_request
permissions:
  contents: read
env:
  KERNELBITE_DEVICE: opencl
  KERNELBITE_CACHE: /tmp/kernelbite-cache

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # --since needs the history
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: /tmp/kernelbite-cache
          key: kernelbite-${{ github.sha }}
          restore-keys: kernelbite-
      # It lists what your tests need, and kernelbite[oclgrind] by its path or git URL.
      - run: pip install -r requirements.txt
      - run: kernelbite gate --since "origin/$GITHUB_BASE_REF" --shard ${{ matrix.shard }}/2 --json shard-${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json

  judge:
    needs: shard
    # A job that is skipped would count as passed. With a shard's report missing, the merge fails.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - run: kernelbite merge shard-*.json --html report.html --junit junit.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            report.html
            junit.xml
