# Copy it to .pre-commit-config.yaml. The hook runs in your own environment, since your tests need that.
repos:
  - repo: local
    hooks:
      - id: kernelbite
        name: kernelbite gate
        entry: kernelbite gate --since HEAD
        language: system
        files: \.(cl|cu|cuh|h|py)$
        pass_filenames: false
