version: 1
architecture: test_efficientnet
checkpoint: model.safetensors
classes: [happiness, neutral]
input:
  size: 32
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
