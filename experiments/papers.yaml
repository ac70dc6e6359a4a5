# Every model that the two papers trained, with their own settings: `squad-workbench reproduce --scale full`.
# The augmented presets need WordNet: python -m nltk.downloader wordnet
runs:
  - bert
  - bert-uncased
  - albert
  - albert-linear5
  - albert-highway
  - bert-extra-layers
  - bert-lstm
  - bert-bilstm
  - bert-bilstm-dropout
  - albert-augmented
  - albert-augmented-keep
  - albert-augmented-10
  - { preset: bidaf, name: bidaf, glove: download }
  - { preset: bidaf-chars, name: bidaf-chars, glove: download }
  - { preset: classifier, name: classifier-2-epochs-3e-5, epochs: 2, learning_rate: 3e-5 }
  - { preset: classifier, name: classifier-3-epochs-3e-5, learning_rate: 3e-5 }
  - classifier
  - classifier-large
