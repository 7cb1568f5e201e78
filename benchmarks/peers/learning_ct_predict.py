"""One scan through the COV19D baseline as it is usually written, padded to 700 slices: ... SCAN PART

Only one in PART of the slices is scored. It prints the seconds that those took, so that the rest can be added.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import ResNetModel

resnet = ResNetModel.from_pretrained("microsoft/resnet-50").eval()
MEAN, SD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

files = sorted(Path(sys.argv[1]).glob("*.jpg"), key=lambda file: int(file.stem))
padded = np.zeros((700, 1, 224, 224), np.uint8)
padded[: len(files), 0] = [Image.open(file).resize((224, 224), Image.Resampling.BILINEAR) for file in files]
with torch.no_grad():
    start, batches = time.perf_counter(), torch.from_numpy(padded[:: int(sys.argv[2])]).split(8)
    x = torch.cat([resnet((batch / 255 - MEAN) / SD).pooler_output.flatten(1) for batch in batches])
    states, _ = torch.nn.GRU(2048, 128)(torch.nn.BatchNorm1d(2048).eval()(x))
    torch.nn.Linear(128, 2)(states[len(files) // int(sys.argv[2]) - 1]).softmax(0)
print(time.perf_counter() - start)
