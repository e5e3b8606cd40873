"""MXNet's quantized and fused operators. A tensor travels as integers and two bounds."""
