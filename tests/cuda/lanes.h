// What NVRTC has built in, for a CPU. A warp's lanes are fibres, and one runs at a time: as far as
// its next barrier, so that it is as far ahead of the others as a GPU may ever let it be.
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("shared_memory")))
#define __popc __builtin_popcount
#define memcpy __builtin_memcpy

struct Warp {  // as in libcuda.cpp
  unsigned lane, block, blocks;
  void (*meet)(int line);
  unsigned long long words[32];
};
extern "C" { Warp* warp; }
extern "C" char __start_shared_memory[] __attribute__((visibility("hidden")));
extern "C" char __stop_shared_memory[] __attribute__((visibility("hidden")));
extern "C" void spoil_shared_memory() {
  __builtin_memset(__start_shared_memory, 0x7b, __stop_shared_memory - __start_shared_memory);
}

struct Along { unsigned x; };
#define threadIdx Along{warp->lane}
#define blockIdx Along{warp->block}
#define gridDim Along{warp->blocks}
#define __syncwarp() warp->meet(__LINE__)
#define __shfl_down_sync(mask, value, apart) shuffled(mask, +(value), apart, __LINE__)
#define __ballot_sync(mask, flag) ballot(mask, flag, __LINE__)

template <class T> __attribute__((noinline)) T shuffled(unsigned mask, T value, int apart, int line) {
  memcpy(&warp->words[warp->lane], &value, sizeof value);
  warp->meet(mask == ~0u ? line : -1);
  if (warp->lane + apart < 32) memcpy(&value, &warp->words[warp->lane + apart], sizeof value);
  warp->meet(line);
  return value;
}

__attribute__((noinline)) static unsigned ballot(unsigned mask, bool flag, int line) {
  warp->words[warp->lane] = flag;
  warp->meet(mask == ~0u ? line : -1);
  unsigned set = 0;
  for (int lane = 0; lane < 32; lane++) set |= warp->words[lane] << lane;
  warp->meet(line);
  return set;
}

#define ENTRY(kernel, Argument) \
  extern "C" void launch_##kernel(void* argument) { kernel(*(Argument*)argument); }
