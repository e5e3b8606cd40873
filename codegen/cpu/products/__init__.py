"""The templates for sums of products: matmul, convolution and their gradients."""
