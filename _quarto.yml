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

website:
  title: SQuAD Workbench
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - href: index.md
        text: Overview
      - guides/tour.ipynb
      - guides/diagnosis.ipynb
      - guides/data.md
      - guides/dashboards.md
      - guides/training.md
      - guides/combining.md
      - guides/commands.md
      - guides/results.md
      - guides/performance.md
      - guides/architecture.md
      - section: Source and API
        contents: api/**
