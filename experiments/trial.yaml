# A few steps of every kind of model, to see each part run: `squad-workbench reproduce --scale trial`.
# Its scores mean nothing.
settings:
  precision: auto
  train_questions: 32
  dev_questions: 64
  epochs: 1
  batch_size: 8
  learning_rate: 1e-3
  eval_steps: 1000000
runs:
  - &head { preset: albert, name: albert, encoder: deepset/tinyroberta-squad2, freeze_encoder: true }
  - { <<: *head, preset: classifier, name: classifier }
  - { <<: *head, preset: albert-linear5, name: albert-linear5 }
  - { <<: *head, preset: albert-highway, name: albert-highway }
  - { <<: *head, preset: bert-lstm, name: bert-lstm }
  - { <<: *head, preset: bert-bilstm, name: bert-bilstm }
  - { <<: *head, preset: bert-bilstm-dropout, name: bert-bilstm-dropout }
  - { <<: *head, preset: bert-extra-layers, name: bert-extra-layers, encoder_dropout: null }
  - { <<: *head, preset: albert-augmented, name: albert-augmented }
  - { <<: *head, preset: albert-augmented-keep, name: albert-augmented-keep }
  - { <<: *head, preset: albert-augmented-10, name: albert-augmented-10 }
  - { preset: bidaf, name: bidaf, hidden_size: 16, optimizer: adamw }
  - { preset: bidaf-chars, name: bidaf-chars, hidden_size: 16, optimizer: adamw }
