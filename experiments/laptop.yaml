# The papers' methods in hours of a CPU: `squad-workbench reproduce --scale laptop`.
# The heads and the base classifier share one frozen encoder. The large classifier and A's BERT each have another, so
# that a verifier and an ensemble have independent models. All three encoders are already fine-tuned on SQuAD 2.0, so
# these are warm starts. Cheap models come first.
seeds: [0, 1, 2]
settings:
  precision: auto
  cache_gb: 15  # The states of three encoders.
  eval_steps: 1000000  # Only at the end.
runs:
  - &head
    preset: albert
    name: albert
    encoder: deepset/tinyroberta-squad2
    freeze_encoder: true
    train_questions: 1000
    epochs: 1
    batch_size: 16
    learning_rate: 1e-3
    warmup: 0.1
  - { <<: *head, preset: classifier, name: classifier, epochs: 3 }
  - { <<: *head, preset: albert-linear5, name: albert-linear5 }
  - { <<: *head, preset: albert-highway, name: albert-highway }
  - { <<: *head, preset: classifier-large, name: classifier-large, encoder: deepset/roberta-base-squad2, epochs: 3 }
  - { <<: *head, preset: bert, name: bert, encoder: deepset/bert-base-cased-squad2 }
  - &bidaf
    preset: bidaf
    name: bidaf
    glove: download
    glove_words: 100000
    word_match: true
    hidden_size: 64
    dropout: 0.1
    epochs: 6
    batch_size: 32
    optimizer: adamw
    learning_rate: 4e-3
    schedule: linear
    warmup: 0.05
    weight_average: null
  - { <<: *head, preset: bert-lstm, name: bert-lstm }
  - { <<: *head, preset: bert-bilstm, name: bert-bilstm }
  - <<: *head
    preset: bert-extra-layers
    name: bert-extra-layers
    layers: 1  # The paper's three would cost half as much as the encoder, at every pass.
    learning_rate: 5e-4
    encoder_dropout: null  # A frozen encoder has none.
  - { <<: *head, preset: albert-augmented, name: albert-augmented }
  - { <<: *head, preset: albert-augmented-keep, name: albert-augmented-keep }
  - { <<: *head, preset: albert-augmented-10, name: albert-augmented-10 }
  - { <<: *head, preset: bert-bilstm-dropout, name: bert-bilstm-dropout }
  - { <<: *bidaf, preset: bidaf-chars, name: bidaf-chars }
