// As much of CUDA C++ as the generated kernels use, for g++.
#include "grid.h"

static Grid* grid;

#define __global__
#define __device__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("shared")))
#define threadIdx (grid->thread)
#define blockIdx (grid->block)
#define launch_memory (grid->launch_memory)
#define memcpy __builtin_memcpy

#define UNARY(name) extern "C" double name(double); extern "C" float name##f(float);
#define BINARY(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(cbrt) UNARY(erf) UNARY(expm1)
UNARY(rint)
UNARY(log1p) UNARY(tgamma) UNARY(lgamma) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(sinh) UNARY(cosh)
UNARY(asin) UNARY(acos) UNARY(atan) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(copysign) BINARY(pow) BINARY(fmod)
#define fma __builtin_fma
#define fmaf __builtin_fmaf

static void* __cvta_global_to_generic(unsigned long long address) {
  return (void*)(address - grid->tag);
}

static void __syncthreads() { grid->meet_block(); }

template <class T> static T __shfl_xor_sync(unsigned, T value, int distance) {
  memcpy(grid->mail[threadIdx.x % 32], &value, sizeof value);
  grid->meet_warp();
  memcpy(&value, grid->mail[threadIdx.x % 32 ^ distance], sizeof value);
  grid->meet_warp();
  return value;
}

template <class T> static void atomicAdd(T* place, T value) { *place += value; }
template <class T> static void atomicMax(T* place, T value) { if (value > *place) *place = value; }

extern char __start_shared[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared[] __attribute__((weak, visibility("hidden")));

template <int... positions> struct Positions {
  template <class Kernel> static void call(Kernel kernel, const unsigned long long* words) {
    kernel(words[positions]...);
  }
};

template <class... Words> static int arity(void (*)(Words...)) { return sizeof...(Words); }

template <class... Words> static void call(void (*kernel)(Words...), const unsigned long long* words) {
  Positions<__integer_pack((int)sizeof...(Words))...>::call(kernel, words);
}

// Follows the kernel's source.
#define EXPORT(kernel)                                                                  \
  extern "C" int parameters() { return arity(kernel); }                                 \
  extern "C" void run_thread(const unsigned long long* words) { call(kernel, words); }  \
  extern "C" void start_block(Grid* given) {                                            \
    grid = given;                                                                       \
    for (char* byte = __start_shared; byte < __stop_shared; ++byte) *byte = -1;         \
  }
