"""The algorithms that multiply on tensor cores. See kernels/matrix."""

from autotune.algorithms.matrix.convolution import MatrixDirect, MatrixGemm
from autotune.algorithms.matrix.probes import matrix_probes
from autotune.algorithms.matrix.skinny import MatrixSkinny
from autotune.algorithms.matrix.warp import MatrixWarp
from autotune.algorithms.matrix.winograd import MatrixWinograd

__all__ = ["MatrixDirect", "MatrixGemm", "MatrixSkinny", "MatrixWarp", "MatrixWinograd", "matrix_probes"]
