# nbdev reads this through the link nbs/_quarto.yml, so paths are relative to nbs/.
project:
  type: website
  output-dir: _docs

format:
  html:
    theme: [cosmo, theme.scss]
    toc: true
    code-overflow: wrap
    css: styles.css
    html-math-method: mathml  # Browsers draw it themselves.
    include-after-body: search.html
    grid:
      body-width: 960px

website:
  title: SQuAD Workbench
  sidebar:
    style: docked
    search: true
    collapse-level: 2
    contents:
      - href: index.md
        text: Overview
      - section: Tutorials
        contents:
          - guides/tour.ipynb
          - guides/diagnosis.ipynb
          - guides/adapting.md
          - guides/asking.md
          - guides/idea.ipynb
          - guides/own_data.ipynb
          - experiments/colab.ipynb
      - section: How-to
        contents:
          - guides/labelling.md
          - guides/hypotheses.md
          - guides/abstaining.md
          - guides/combining.ipynb
          - guides/generative.md
          - guides/serving.md
          - guides/guarding.md
          - guides/on_a_gpu.md
          - guides/reproducing.md
      - section: Reference
        contents:
          - guides/commands.md
          - reference/commands.md
          - guides/formats.md
          - guides/predictions.md
          - guides/scoring.md
          - guides/runs.md
          - guides/dashboards.md
          - guides/training.md
          - section: Python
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
      - section: Background
        contents:
          - guides/results.md
          - guides/performance.md
          - guides/architecture.md
          # One page lists the notebooks. Quarto renders the sidebar for every page, so listing them here is slow.
          - reference/source.md
