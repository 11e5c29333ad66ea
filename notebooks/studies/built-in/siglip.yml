version: 1
transformers: google/siglip-base-patch16-224
prompts:
  angry: a photo of an angry face.
  disgust: a photo of a disgusted face.
  fear: a photo of a fearful face.
  happy: a photo of a happy face.
  neutral: a photo of a neutral face.
  sad: a photo of a sad face.
  surprise: a photo of a surprised face.
