// Runs a grid on the host, with a fiber for each thread of a block.
//
// A warp runs on until all its threads reach a barrier or end, before the next warp starts. So a
// missing barrier shows, in one order of the threads or in the other.
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "grid.h"

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 17 };
enum State { READY, AT_WARP, AT_BLOCK, ENDED };
enum Outcome { FINE, FAULT, DIVERGED };

static Grid grid;
static jmp_buf scheduler, fibers[MOST_THREADS];
static sigjmp_buf escape;
static State states[MOST_THREADS];
static char stacks[MOST_THREADS][STACK_BYTES];
static unsigned started;
static void (*run_thread)(const unsigned long long*);
static const unsigned long long* words;

static void wait_as(State state) {
  states[grid.thread.x] = state;
  if (!_setjmp(fibers[grid.thread.x])) _longjmp(scheduler, 1);
}

static void fiber() {
  for (;;) {
    wait_as(ENDED);
    run_thread(words);
  }
}

static void start(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, STACK_BYTES};
  makecontext(&context, fiber, 0);
  grid.thread.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume(unsigned thread) {
  grid.thread.x = thread;
  if (!_setjmp(scheduler)) _longjmp(fibers[thread], 1);
}

// Runs `count` threads, whose states must then agree.
static State run_together(unsigned first, unsigned count, bool backwards) {
  State state;
  do {
    if (count == WARP) {
      for (unsigned i = 0; i < WARP; ++i) resume(first + (backwards ? WARP - 1 - i : i));
    } else {
      for (unsigned i = 0; i < count; i += WARP)
        run_together(backwards ? count - WARP - i : i, WARP, backwards);
    }
    state = states[first];
    for (unsigned i = 0; i < count; ++i)
      if (states[first + i] != state) siglongjmp(escape, DIVERGED);
  } while (state == (count == WARP ? AT_WARP : AT_BLOCK));
  return state;
}

extern "C" int launch(void (*start_block)(Grid*), void (*thread)(const unsigned long long*),
                      const unsigned long long* arguments, unsigned blocks, unsigned threads,
                      unsigned long long tag, int backwards, unsigned char* shared,
                      unsigned shared_bytes) {
  // A bad address raises one of the first two, and a misaligned vector one of the others.
  static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
  struct sigaction trap = {}, before[4];
  trap.sa_handler = [](int) { siglongjmp(escape, FAULT); };
  for (int i = 0; i < 4; ++i) sigaction(signals[i], &trap, before + i);

  run_thread = thread, words = arguments, grid.tag = tag, grid.launch_memory = shared;
  grid.meet_block = [] { wait_as(AT_BLOCK); };
  grid.meet_warp = [] { wait_as(AT_WARP); };
  while (started < threads) start(started++);
  int outcome = sigsetjmp(escape, 1);
  for (unsigned i = 0; outcome == FINE && i < blocks; ++i) {
    grid.block.x = backwards ? blocks - 1 - i : i;
    memset(shared, -1, shared_bytes);
    start_block(&grid);
    run_together(0, threads, (backwards + grid.block.x) % 2);
  }
  if (outcome != FINE) started = 0;  // the fibers stand in the middle of a kernel
  for (int i = 0; i < 4; ++i) sigaction(signals[i], before + i, nullptr);
  return outcome;
}
