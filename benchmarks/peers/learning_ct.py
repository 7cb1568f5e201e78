"""Frozen ResNet-50 features of evenly spaced slices, pooled by attention: learning_ct.py SLICES"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn
from transformers import ResNetModel

resnet = ResNetModel.from_pretrained("microsoft/resnet-50").eval()
MEAN, SD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def pictures(folder, count):
    files = sorted(folder.glob("*.jpg"), key=lambda file: int(file.stem))
    chosen = [files[int((index + 0.5) * len(files) / count)] for index in range(count)]
    return np.stack([Image.open(file).resize((224, 224), Image.Resampling.BILINEAR) for file in chosen])


people = pd.concat(pd.read_csv(file).assign(site=file.parent) for file in sorted(Path().glob("[ABC]/participants.csv")))
scans = [site / key for site, key in zip(people["site"], people["participant_id"], strict=True)]
grey = torch.from_numpy(np.concatenate([pictures(scan, int(sys.argv[1])) for scan in scans]))[:, None]
with torch.no_grad():
    x = torch.cat([resnet((batch / 255 - MEAN) / SD).pooler_output for batch in grey.split(8)])
x = x.reshape(len(people), -1, 2048)
ill, test = torch.tensor((people["label"] == "covid").to_numpy()), (people["split"] == "test").to_numpy()
train = torch.from_numpy(np.flatnonzero(~test))
variance, mean = torch.var_mean(x[train], dim=(0, 1))
x = (x - mean) / (0.9 * variance + 0.1 * variance.mean()).sqrt()

head = nn.ModuleList([nn.Linear(2048, 64), nn.Linear(64, 1), nn.Linear(64, 2), nn.Dropout(0.5)])


def logits(bags):
    hidden = head[0](head[3](bags)).relu()
    return head[2](head[3]((head[1](hidden).softmax(1) * hidden).sum(1)))


adam = torch.optim.Adam(head.parameters(), 1e-3, weight_decay=0.1)
for _ in range(20):
    for batch in train[torch.randperm(len(train))].tensor_split(len(train) // 32):
        adam.zero_grad()
        nn.functional.cross_entropy(logits(x[batch]), ill[batch].long()).backward()
        adam.step()

head.eval()
p = logits(x).softmax(1)[:, 1].detach()
people.assign(p=p.numpy()).to_csv("pooled-predictions.csv")
print((p[test & ill.numpy(), None] > p[test & ~ill.numpy()]).float().mean().item())
