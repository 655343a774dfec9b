"""Trains a small segmentation model, and predicts with it, without ever enlarging its logits."""

import torch

import transom

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)

# Squares of five classes, each of its own colour.
squares = torch.randint(5, (4, 4, 4), device=device)
labels = squares.repeat_interleave(32, 1).repeat_interleave(32, 2)
images = torch.randn(5, 3, device=device)[labels].movedim(3, 1)

model = torch.nn.Conv2d(3, 5, 8, stride=8, device=device)  # Its logits are an eighth of the size.
loss_of = transom.nn.InterpolateCrossEntropyLoss(ignore_index=255)
optimizer = torch.optim.Adam(model.parameters(), 0.02)
for _ in range(40):
    optimizer.zero_grad()
    loss_of(model(images), labels).backward()
    optimizer.step()

predicted = transom.functional.interpolate_argmax(model(images), (128, 128), dtype="uint8")
print(f"{(predicted == labels).float().mean():.0%} of the pixels are right")
