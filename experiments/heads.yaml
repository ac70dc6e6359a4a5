# The six heads on one frozen, already fine-tuned encoder, small enough for a laptop.
#   squad-workbench sweep experiments/heads.yaml --train train.json --dev dev.json --out runs/heads
settings:
  encoder: deepset/tinyroberta-squad2
  freeze_encoder: true
  train_questions: 1000
  dev_questions: 500
  epochs: 2
  batch_size: 16
  learning_rate: 3e-4
  warmup: 0.1
  eval_steps: 100000  # Only at the end.
runs:
  - preset: albert
    name: frozen
    grid:
      head: [linear, linear5, highway, lstm, bilstm, transformer]
