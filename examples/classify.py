"""Classifies a picture with a pretrained ResNet from Hugging Face, and writes the model's report.

    pip install 'hbltile[onnx]' torch transformers pillow
    python examples/classify.py cat.jpg
"""

import argparse
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

import hbltile.onnx

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("picture", type=Path)
parser.add_argument("--model", default="microsoft/resnet-50")
parser.add_argument("--folder", type=Path, default=Path(), help="for model.onnx and model.html")
arguments = parser.parse_args()

network = AutoModelForImageClassification.from_pretrained(arguments.model).eval()
prepare = AutoImageProcessor.from_pretrained(arguments.model)
pixels = prepare(Image.open(arguments.picture).convert("RGB"), return_tensors="pt")["pixel_values"]

path, page = arguments.folder / "model.onnx", arguments.folder / "model.html"
warnings.simplefilter("ignore")  # the exporter has many
torch.onnx.export(network, (pixels,), path, input_names=["pixels"], output_names=["logits"], dynamo=False)

logits = hbltile.onnx.load(path)(pixels=pixels.numpy())["logits"][0]
chances = np.exp(logits - np.logaddexp.reduce(logits))
for label in np.argsort(-logits)[:5]:
    print(f"{chances[label]:6.1%}  {network.config.id2label[label]}")

with torch.no_grad():
    print(f"PyTorch's logits differ by at most {abs(network(pixels).logits[0].numpy() - logits).max():.1e}")

subprocess.run([sys.executable, "-m", "hbltile", "report", path, "--cache", "1MiB", "-o", page], check=True)
print(f"The report is {page}")
