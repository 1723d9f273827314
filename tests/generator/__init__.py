"""Random well-typed kernels that are race-free, stay in bounds, avoid undefined arithmetic and always end."""
