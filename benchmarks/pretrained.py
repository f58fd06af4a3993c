"""Writes pretrained models and the corpus's files to a folder, each with its inputs, for `benchmarks.survey`.

python -m benchmarks.pretrained models && python -m benchmarks.survey models/*.onnx

It needs `transformers`, and downloads about 400 MB from Hugging Face. AUTOTUNE_CORPUS names the corpus.
"""

import argparse
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

#: The phonemes of "hello world" by Piper's numbers, with a start, an end, and a pause after each.
PHONEMES = [number for one in (1, 20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17) for number in (one, 0)] + [2]


def picture(height: int, width: int) -> NDArray[np.float32]:
    """Smooth patches from 0 to 1. On noise, a trained detector's sigmoids saturate and hide errors."""
    coarse = torch.rand(1, 3, height // 16, width // 16, generator=torch.Generator().manual_seed(0))
    return np.asarray(torch.nn.functional.interpolate(coarse, (height, width), mode="bicubic").clamp(0, 1))


def sound(*shape: int) -> NDArray[np.float32]:
    """A chord under a little noise."""
    time = np.arange(np.prod(shape))
    chord = sum(np.sin(step * time) for step in (0.12, 0.15, 0.18)) / 4
    return np.asarray(chord + np.random.default_rng(0).normal(0, 0.02, time.size), np.float32).reshape(shape)


def export(model: Any, x: NDArray[np.float32], file: Path) -> None:
    torch.onnx.export(model.eval(), (torch.from_numpy(x),), file, input_names=["x"], external_data=False, verbose=False)
    np.savez(file.with_suffix(".npz"), x=x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    (folder := parser.parse_args().folder).mkdir(exist_ok=True)

    detector = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    export(detector, 4 * picture(256, 320) - 2, folder / "detr-resnet-50.onnx")
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    export(encoder, 2 * picture(80, 3000)[:, 0] - 1, folder / "whisper-tiny-encoder.onnx")

    voice = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    # The first and the last of the scales are those of its noise.
    files: dict[Path, dict[str, Any]] = {
        Path(voice): {"input": [PHONEMES], "input_lengths": [len(PHONEMES)], "scales": [0.0, 1.0, 0.0]}
    }
    if root := os.environ.get("AUTOTUNE_CORPUS"):
        files |= {
            Path(root, "onnx/basic-pitch/nmp.onnx"): {"serving_default_input_2:0": sound(1, 43844, 1)},
            Path(root, "onnx/openseeface/mnv3_detection_opt.onnx"): {"input": 4 * picture(224, 224) - 2},
            Path(root, "onnx/silero-vad/silero_vad_openvino_16k.onnx"): {
                "input": sound(1, 576),
                "state": np.zeros((2, 1, 128)),
            },
            Path(root, "onnx/yunet/yunet_n_dynamic.onnx"): {"input": 255 * picture(160, 224)},
        }
    for file, inputs in files.items():
        np.savez(Path(shutil.copyfile(file, folder / file.name)).with_suffix(".npz"), **inputs)


if __name__ == "__main__":
    main()
