"""Matrix, with end-to-end encryption."""

from hellig_matrix.adapter import MatrixAdapter

__all__ = ["MatrixAdapter"]
