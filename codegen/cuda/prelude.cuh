// Integers have no sign until an operation needs one, so that overflow wraps.
typedef unsigned char u8; typedef unsigned short u16;
typedef unsigned u32; typedef unsigned long long u64;
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
struct f16 { unsigned short bits; };
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };

template <class To, class From> __device__ To as(From x) { To y; memcpy(&y, &x, sizeof y); return y; }

template <int N, class T> __device__ void copy(T* to, const T* from, bool exists) {
  *(Pack<T, N>*)to = exists ? *(const Pack<T, N>*)from : Pack<T, N>{};
}

__device__ inline void atomic_maximum(u64* p, u64 x) { atomicMax((i64*)p, (i64)x); }

#ifdef __CUDACC__
extern __shared__ __align__(16) u8 launch_memory[];

__device__ inline u32 shared_address(const void* p) { return __cvta_generic_to_shared(p); }

__device__ inline float widen(f16 x) {
  float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y;
}
__device__ inline f16 narrow(float x) {
  f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
__device__ inline void atomicAdd(double* p, double x) {
  u64 seen = *(u64*)p, expected;
  do seen = atomicCAS((u64*)p, expected = seen, as<u64>(as<double>(seen) + x));
  while (seen != expected);
}
#endif

#if __CUDA_ARCH__ >= 800
#define START_COPY(cache) asm volatile( \
    "{ .reg .pred skip; setp.eq.u32 skip, %3, 0; cp.async." cache ".shared.global [%0], [%1], %2, skip; }" \
    :: "r"(shared_address(to)), "l"(from), "n"(N * sizeof(T)), "r"((u32)exists) : "memory")
template <int N, class T> __device__ void start_copy(T* to, const T* from, bool exists) {
  if constexpr (N * sizeof(T) == 16) START_COPY("cg");
  else if constexpr (N * sizeof(T) >= 4) START_COPY("ca");
  else copy<N>(to, from, exists);
}
__device__ inline void end_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int N> __device__ void await_batches() {
  asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory");
}
#else
template <int N, class T> __device__ void start_copy(T* to, const T* from, bool exists) {
  copy<N>(to, from, exists);
}
__device__ inline void end_batch() {}
template <int N> __device__ void await_batches() {}
#endif

#define LOAD_MATRICES(name, form) __device__ inline Pack<u32, 4> name(const void* line) { \
    Pack<u32, 4> x; \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
        : "=r"(x.at[0]), "=r"(x.at[1]), "=r"(x.at[2]), "=r"(x.at[3]) \
        : "r"(shared_address(line)) : "memory"); \
    return x; \
  }
LOAD_MATRICES(load_matrices, "")
LOAD_MATRICES(load_transposed_matrices, ".trans")

#define MMA(name, form, T, own) \
  __device__ inline Pack<T, 4> name(Pack<u32, 4> a, Pack<u32, 2> b, Pack<T, 4> c) { \
    asm volatile( \
        "mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : own(c.at[0]), own(c.at[1]), own(c.at[2]), own(c.at[3]) \
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[0]), "r"(b.at[1])); \
    return c; \
  }
MMA(mma_float16, "m16n8k16.row.col.f32.f16.f16.f32", float, "+f")
MMA(mma_bfloat16, "m16n8k16.row.col.f32.bf16.bf16.f32", float, "+f")
MMA(mma_float32, "m16n8k8.row.col.f32.tf32.tf32.f32", float, "+f")
// By the left factor's type. The right one is signed, and without `.satfinite` the sums wrap.
MMA(mma_int8, "m16n8k32.row.col.s32.s8.s8.s32", u32, "+r")
MMA(mma_uint8, "m16n8k32.row.col.s32.u8.s8.s32", u32, "+r")

__device__ inline u32 round_to_tf32(u32 x) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(x) : "f"(as<float>(x)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(x) : "f"(as<float>(x)));
#endif
  return x;
}
#else
#include "intrinsics.h"  // the same functions, from whatever runs the source on a host
#endif
