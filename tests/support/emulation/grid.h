// What a kernel and the scheduler in grid.cpp share.
struct Index { unsigned x; };
struct Grid {
  Index thread, block;
  unsigned long long tag;  // what the device adds to a host address; see memory.py
  unsigned char* launch_memory;
  void (*meet_block)();
  void (*meet_warp)();
  alignas(16) unsigned char mail[32][32];  // for each lane of the running warp
};
