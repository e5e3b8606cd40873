// The instructions that the prelude writes in PTX, as the PTX manual defines them.
static float widen(f16 x) { return as<_Float16>(x); }
static f16 narrow(float x) { return as<f16>((_Float16)x); }

static Pack<float, 4> mma(Pack<u32, 4> a, Pack<u32, 2> b, Pack<float, 4> c) {
  unsigned lane = threadIdx.x % 32;
  memcpy(grid->mail[lane], &a, sizeof a);
  memcpy(grid->mail[lane] + sizeof a, &b, sizeof b);
  grid->meet_warp();
  auto element = [](unsigned lane, unsigned i) { return widen(((f16*)grid->mail[lane])[i]); };
  for (unsigned i = 0; i < 4; ++i) {
    unsigned row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 16; ++k) {
      float left = element(row % 8 * 4 + k % 8 / 2, k / 8 * 4 + row / 8 * 2 + k % 2);
      float right = element(column * 4 + k % 8 / 2, 8 + k / 8 * 2 + k % 2);
      c.at[i] += left * right;
    }
  }
  grid->meet_warp();
  return c;
}
