"""The same 3-D convolutional network in plain torch, on the pooled images."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import torch
from torch import nn

people = pd.concat(pd.read_csv(file).assign(site=file.parent) for file in sorted(Path().glob("[ABC]/participants.csv")))
files = [site / f"{key}_brain.nii.gz" for site, key in zip(people["site"], people["participant_id"], strict=True)]
x = torch.from_numpy(np.stack([nibabel.load(file).get_fdata(dtype=np.float32) for file in files]))[:, None]
ill, test = torch.tensor((people["diagnosis"] == "patient").to_numpy()), (people["split"] == "test").to_numpy()
train = torch.from_numpy(np.flatnonzero(~test))
variance, mean = torch.var_mean(x[train], dim=0)
x = (x - mean) / variance[variance > 0].mean().sqrt()

layers, channels, side = [], 1, x.shape[-1]
while side > 4:
    width = min(max(2 * channels, 8), 32)
    layers += [nn.Conv3d(channels, width, 3, 2, 1, bias=False), nn.GroupNorm(2, width), nn.ReLU()]
    channels, side = width, (side + 1) // 2
network = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(channels * side**3, 2))
adam = torch.optim.Adam(network.parameters(), 2e-3, weight_decay=0.03)
for _ in range(10):
    for batch in train[torch.randperm(len(train))].tensor_split(len(train) // 64):
        adam.zero_grad()
        nn.functional.cross_entropy(network(x[batch]), ill[batch].long()).backward()
        adam.step()

with torch.inference_mode():
    p = torch.cat([network.eval()(batch).softmax(1)[:, 1] for batch in x.split(64)])
people.assign(p=p.numpy()).to_csv("pooled-predictions.csv")
print((p[test & ill.numpy(), None] > p[test & ~ill.numpy()]).float().mean().item())
