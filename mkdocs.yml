site_name: kernelbite
site_dir: build/site
use_directory_urls: false  # so that the site opens from a folder, with no server
strict: true

theme:
  name: readthedocs
  highlightjs: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            separate_signature: true
            filters: ["!^_"]

nav:
  - README.md
  - Start: [start/guide.md, start/init.md, start/projects.md, start/scripts.md, start/compiled.md, start/extensions.md, start/ci.md]
  - Mutation:
      - mutation/running.md
      - mutation/stress.md
      - mutation/settings.md
      - mutation/hooks.md
      - mutation/operators.md
      - mutation/triton.md
      - mutation/waivers.md
      - mutation/reports.md
      - mutation/verdicts.md
      - mutation/confirm.md
      - mutation/safety.md
      - mutation/speed.md
  - Checks: [checks/specs.md, checks/spec-bounds.md, checks/assertions.md, checks/gradients.md, checks/differences.md]
  - Devices: [devices/choosing.md, devices/cuda-sim.md, devices/cupy.md, devices/torch.md, devices/cache.md]
  - Reference: [reference/glossary.md, reference/api.md, reference/api-of-our-kernels.md, reference/interfaces.md]
  - Our kernels:
      - our-kernels/README.md
      - our-kernels/windowed.md
      - our-kernels/sweep.md
      - our-kernels/hyperbolic.md
      - our-kernels/layers.md
      - our-kernels/embed.md
      - our-kernels/atfnet.md
      - our-kernels/forecast.md
      - our-kernels/price-files.md
  - Developing: [developing/architecture.md, developing/extending.md, developing/simulator.md, developing/testing.md]
