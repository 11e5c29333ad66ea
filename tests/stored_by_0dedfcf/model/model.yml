version: 1
architecture: test_efficientnet
checkpoint: model.safetensors
classes: [anger, disgust, fear, happiness, neutral, sadness, surprise]
input: {size: 48, mean: 0.5, std: 0.5}
