# nbdev reads this through the link nbs/_quarto.yml, so paths are relative to nbs/.
project:
  type: website
  output-dir: _docs

format:
  html:
    theme: cosmo
    toc: true
    code-overflow: wrap
    css: styles.css
    grid:
      body-width: 960px

website:
  title: SQuAD Workbench
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - href: index.md
        text: Overview
      - text: "---"
      - href: guides/tour.ipynb
      - href: guides/diagnosis.ipynb
      - href: guides/own_data.ipynb
      - href: guides/loop.ipynb
      - href: guides/on_a_gpu.md
      - href: guides/combine.ipynb
      - text: "---"
      - guides/data.md
      - guides/asking.md
      - guides/formats.md
      - guides/dashboards.md
      - guides/labelling.md
      - guides/hypotheses.md
      - guides/training.md
      - guides/adapting.md
      - guides/generative.md
      - guides/combining.md
      - guides/commands.md
      - text: "---"
      - guides/reproducing.md
      - guides/results.md
      - guides/performance.md
      - guides/architecture.md
      - text: "---"
      - section: Reference
        href: reference/index.md
        contents:
          - reference/questions.md
          - reference/runs.md
          - reference/readers.md
          - reference/combining.md
          - reference/training.md
          - reference/analysis.md
          - reference/dashboards.md
          - reference/other.md
          - reference/types.md
          - reference/commands.md
      # One page lists the notebooks. Quarto renders the sidebar for every page, so listing them here is slow.
      - reference/source.md
