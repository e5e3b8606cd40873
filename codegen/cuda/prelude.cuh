// Integers have no sign until an operation needs one, so that overflow wraps.
typedef unsigned char u8; typedef unsigned u32; typedef unsigned long long u64;
typedef signed char i8; typedef int i32; typedef long long i64;
struct f16 { unsigned short bits; };
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };

template <class To, class From> __device__ To as(From x) { To y; memcpy(&y, &x, sizeof y); return y; }

template <int N, class T> __device__ Pack<T, N> load(const T* p) {
  if ((u64)p % alignof(Pack<T, N>) == 0) return *(const Pack<T, N>*)p;
  Pack<T, N> x;
  for (int i = 0; i < N; ++i) x.at[i] = p[i];
  return x;
}

template <int N, class T> __device__ void store(T* p, Pack<T, N> x) {
  if ((u64)p % alignof(Pack<T, N>) == 0) *(Pack<T, N>*)p = x;
  else for (int i = 0; i < N; ++i) p[i] = x.at[i];
}

#ifdef __CUDA_ARCH__
__device__ inline float widen(f16 x) {
  float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y;
}
__device__ inline f16 narrow(float x) {
  f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y;
}
__device__ inline Pack<float, 4> mma(Pack<u32, 4> a, Pack<u32, 2> b, Pack<float, 4> c) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c.at[0]), "+f"(c.at[1]), "+f"(c.at[2]), "+f"(c.at[3])
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[0]), "r"(b.at[1]));
  return c;
}
#else
#include "intrinsics.h"  // these three, from whatever runs the source on a host
#endif
