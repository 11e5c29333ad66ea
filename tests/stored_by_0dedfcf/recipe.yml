architecture: test_efficientnet
pretrained: false
input: {size: 48, mean: 0.5, std: 0.5}
epochs: 12
batch_size: 16
learning_rate: 0.008
augmentation: 0
