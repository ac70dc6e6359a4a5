from torch import nn


class Scaled(nn.Linear):
    def __init__(self, hidden_size):
        super().__init__(hidden_size, 2)

    def forward(self, hidden, masks):
        return 2 * super().forward(hidden)
