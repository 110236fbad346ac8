"""The C kernels, wrapped. The module `kernels` is absent from a build without a compiler."""
