site_name: nertagger
site_description: A fast BiLSTM-CRF for named-entity recognition
site_dir: build/site
use_directory_urls: false

theme:
  name: material
  font: false  # The site loads nothing from other hosts.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

# Under --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [scripts/docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Guides:
      - data.md
      - labelling-page.md
      - prelabelling.md
      - training.md
      - distillation.md
      - pretrained.md
      - incomplete.md
      - nested.md
      - gpu.md
      - analysis.md
      - labelling.md
      - tagging.md
      - rules.md
      - redaction.md
      - deployment.md
      - serving.md
      - integrations.md
      - crf.md
      - troubleshooting.md
  - Reference:
      - api.md
      - commands.md
      - configuration.md
      - formats.md
      - findings.md
      - files.md
      - limits.md
      - onnx.md
      - accuracy.md
      - benchmarks.md
  - Explanations:
      - models.md
      - text.md
      - scores.md
      - architecture.md
  - Contributing: contributing.md
