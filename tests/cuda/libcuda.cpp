// A stand-in for CUDA's driver, with the signatures of cuda.h. It is as strict about handles and
// contexts, and its modules are libraries that were built with lanes.h.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { OK, INVALID_VALUE, NOT_INITIALIZED = 3, INVALID_DEVICE = 101, INVALID_IMAGE = 200,
       INVALID_CONTEXT, INVALID_HANDLE = 400, NOT_FOUND = 500, OUT_OF_RESOURCES = 701,
       ILLEGAL_INSTRUCTION = 715 };
struct Warp {
  unsigned lane, block, blocks;
  void (*meet)(int line);
  unsigned long long words[32];
};
struct Kernel { void (*launch)(void*), (*spoil)(); };

extern "C" {
// For the tests to set and to read.
long order = 2;  // of the lanes: rising, falling, or shuffled anew at each barrier
long launches, failing_launch = -1, last_stream, last_blocks, modules;
thread_local long contexts;
long contexts_pushed() { return contexts; }
}

static bool initialized;
static char primary;
static Warp warp;
static void *scheduler[5], *lanes[32][5], *argument;
static int lines[32];  // where each lane waits; 0 once it has returned
static Kernel* running;

__attribute__((noipa)) static void jump(void** to) { __builtin_longjmp(to, 1); }
__attribute__((noipa)) static void change(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}
static void meet(int line) { lines[warp.lane] = line, change(lanes[warp.lane], scheduler); }
static void lane() {
  for (;;) meet(0), running->launch(argument);
}
static ucontext_t start;
__attribute__((noipa)) static void enter() { setcontext(&start); }
__attribute__((noipa)) static void start_lane() {
  if (!__builtin_setjmp(scheduler)) enter();
}
static void start_lanes() {
  static char stacks[32][1 << 20];
  for (warp.lane = 0; warp.lane < 32; warp.lane++) {
    getcontext(&start);
    start.uc_stack = {stacks[warp.lane], 0, sizeof stacks[0]};
    makecontext(&start, lane, 0);
    start_lane();
  }
}

// False if the lanes do not all come to the same barrier.
static bool run_block() {
  static unsigned long long noise = 1;
  int turns[32];
  for (int k = 0; k < 32; k++) turns[k] = order == 1 ? 31 - k : k;
  running->spoil();
  do {
    for (int k = 31; order == 2 && k; k--) {
      noise = noise * 6364136223846793005 + 1442695040888963407;
      const int other = (noise >> 32) * (k + 1) >> 32, held = turns[k];
      turns[k] = turns[other], turns[other] = held;
    }
    for (int turn : turns) warp.lane = turn, change(scheduler, lanes[turn]);
    for (int line : lines)
      if (line != lines[0] || line < 0) return start_lanes(), false;
  } while (lines[0]);
  return true;
}

#define NEEDS(condition, error) if (!(condition)) return error
#define IN_CONTEXT NEEDS(contexts > 0, INVALID_CONTEXT)
extern "C" {
int cuInit(unsigned flags) {
  NEEDS(!flags, INVALID_VALUE);
  if (!initialized) warp.meet = meet, start_lanes();
  return initialized = true, OK;
}
int cuDeviceGet(int* device, int ordinal) {
  NEEDS(initialized, NOT_INITIALIZED);
  NEEDS(ordinal == 0 || ordinal == 1, INVALID_DEVICE);
  return *device = 70 + ordinal, OK;
}
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  NEEDS(device == 70 || device == 71, INVALID_DEVICE);
  NEEDS(attribute == 75 || attribute == 76, INVALID_VALUE);
  const int capabilities[2][2] = {{9, 0}, {8, 6}};
  return *value = capabilities[device - 70][attribute - 75], OK;
}
int cuDevicePrimaryCtxRetain(void** context, int device) {
  NEEDS(device == 70 || device == 71, INVALID_DEVICE);
  return *context = &primary, OK;
}
int cuCtxPushCurrent_v2(void* context) {
  NEEDS(context == &primary, INVALID_CONTEXT);
  return contexts++, OK;
}
int cuCtxPopCurrent_v2(void** context) {
  IN_CONTEXT;
  return *context = &primary, contexts--, OK;
}
int cuMemHostAlloc(void** memory, size_t size, unsigned flags) {
  IN_CONTEXT;
  NEEDS(flags == 3 && size < 1 << 20, INVALID_VALUE);
  return *memory = memset(malloc(size), 0xff, size), OK;
}
int cuMemHostGetDevicePointer_v2(unsigned long long* address, void* memory, unsigned flags) {
  IN_CONTEXT;
  NEEDS(!flags, INVALID_VALUE);
  return *address = (unsigned long long)memory, OK;
}
// An image is its length, and then a library.
int cuModuleLoadData(void** module, const void* image) {
  IN_CONTEXT;
  const long size = *(const long*)image;
  NEEDS(!memcmp((const char*)image + 8, "\177ELF", 4), INVALID_IMAGE);
  char path[40];
  const int file = memfd_create("module", MFD_CLOEXEC);  // stays open, so that its name is its own
  NEEDS(write(file, (const char*)image + 8, size) == size, INVALID_IMAGE);
  sprintf(path, "/proc/self/fd/%d", file);
  NEEDS(*module = dlopen(path, RTLD_NOW), INVALID_IMAGE);
  return *(Warp**)dlsym(*module, "warp") = &warp, modules++, OK;
}
int cuModuleGetFunction(void** function, void* module, const char* name) {
  IN_CONTEXT;
  char entry[99];
  snprintf(entry, sizeof entry, "launch_%s", name);
  NEEDS(dlsym(module, entry), NOT_FOUND);
  Kernel* const kernel = (Kernel*)malloc(sizeof(Kernel));
  *kernel = {(void (*)(void*))dlsym(module, entry), (void (*)())dlsym(module, "spoil_shared_memory")};
  return *function = kernel, OK;
}
int cuLaunchKernel(void* function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, void* stream,
                   void** parameters, void** extra) {
  IN_CONTEXT;
  NEEDS(function, INVALID_HANDLE);
  NEEDS(x && x < 1u << 31 && y == 1 && z == 1 && parameters && !extra, INVALID_VALUE);
  NEEDS(block_x == 32 && block_y == 1 && block_z == 1 && !shared, INVALID_VALUE);
  NEEDS(launches++ != failing_launch, OUT_OF_RESOURCES);
  running = (Kernel*)function, argument = parameters[0];
  last_stream = (long)stream, last_blocks = warp.blocks = x;
  for (warp.block = x; warp.block--;) NEEDS(run_block(), ILLEGAL_INSTRUCTION);
  return OK;
}
int cuGetErrorName(int error, const char** name) {
  *name = error == OUT_OF_RESOURCES ? "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES" : nullptr;
  return *name ? OK : INVALID_VALUE;
}
}
