// The instructions that the prelude writes in PTX, as the PTX manual defines them.
static float widen(f16 x) { return as<_Float16>(x); }
static f16 narrow(float x) { return as<f16>((_Float16)x); }

static u32 round_to_tf32(u32 x) {
  return (x & 0x7fffffff) > 0x7f800000 ? 0x7fffffff : (x + 0xfff + (x >> 13 & 1)) & ~0x1fff;
}

// A copy spoils its destination at once, and fills it only when it is awaited.
struct Copy { void* to; u8 data[16]; unsigned bytes, batch; };
static struct Copies { Copy ring[256]; u8 oldest, next; unsigned batch; } copies[256];

template <int N, class T> static void start_copy(T* to, const T* from, bool exists) {
  copy<N>(to, from, exists);
  if (N * sizeof(T) < 4) return;
  Copies& own = copies[threadIdx.x];
  Copy& started = own.ring[own.next++] = {to, {}, N * sizeof(T), own.batch};
  if (own.next == own.oldest) __builtin_trap();
  memcpy(started.data, to, N * sizeof(T));
  __builtin_memset(to, -1, N * sizeof(T));
}

static void end_batch() { ++copies[threadIdx.x].batch; }

template <int N> static void await_batches() {
  Copies& own = copies[threadIdx.x];
  for (; own.oldest != own.next && own.ring[own.oldest].batch + N < own.batch; ++own.oldest)
    memcpy(own.ring[own.oldest].to, own.ring[own.oldest].data, own.ring[own.oldest].bytes);
}

// Each lane gives a line of one of four matrices, and gets a pair of halves from each.
static Pack<u32, 4> load_four(const void* line, bool transposed) {
  unsigned lane = threadIdx.x % 32;
  *(Pack<u32, 4>*)grid->mail[lane] = *(const Pack<u32, 4>*)line;
  grid->meet_warp();
  f16 halves[8];
  for (unsigned i = 0; i < 8; ++i) {
    unsigned row = lane / 4, column = lane % 4 * 2 + i % 2;
    halves[i] = ((f16*)grid->mail[i / 2 * 8 + (transposed ? column : row)])[transposed ? row : column];
  }
  grid->meet_warp();
  Pack<u32, 4> words;
  memcpy(&words, halves, sizeof words);
  return words;
}
static Pack<u32, 4> load_matrices(const void* line) { return load_four(line, false); }
static Pack<u32, 4> load_transposed_matrices(const void* line) { return load_four(line, true); }

static float factor(f16 x) { return widen(x); }
static float factor(u32 x) { return as<float>(x & ~0x1fff); }
static float factor(u16 x) { return as<float>((u32)x << 16); }
static int factor(i8 x) { return x; }
static int factor(u8 x) { return x; }

template <class A, class B, class C>
__attribute__((noinline)) static Pack<C, 4> mma(Pack<u32, 4> a, Pack<u32, 2> b, Pack<C, 4> c) {
  unsigned lane = threadIdx.x % 32, n = 4 / sizeof(A);  // elements in a word
  memcpy(grid->mail[lane], &a, sizeof a);
  memcpy(grid->mail[lane] + sizeof a, &b, sizeof b);
  grid->meet_warp();
  for (unsigned i = 0; i < 4; ++i) {
    unsigned row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 8 * n; ++k) {
      unsigned member = k / n % 4, deeper = k / (4 * n);
      A left = ((A*)grid->mail[row % 8 * 4 + member])[(deeper * 2 + row / 8) * n + k % n];
      B right = ((B*)grid->mail[column * 4 + member])[(4 + deeper) * n + k % n];
      c.at[i] += factor(left) * factor(right);
    }
  }
  grid->meet_warp();
  return c;
}
#define mma_float16 mma<f16, f16>
#define mma_bfloat16 mma<u16, u16>
#define mma_float32 mma<u32, u32>
#define mma_int8 mma<i8, i8>
#define mma_uint8 mma<u8, i8>
