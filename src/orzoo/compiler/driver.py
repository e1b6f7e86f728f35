"""The C++ around `one_row`: threads, and how a large batch's results get to memory."""

_GROUP = 16  # rows; so many rows of any length end at a multiple of 16 bytes
_CACHED = 2**22  # bytes of results that the cache is trusted to hold

# A call passes the rows, the threads, an output that is also an input, and the pointers. That
# output is staged row by row. A large call stages its long outputs group by group, and writes them
# past the cache: they would not stay, and an ordinary write first fetches the line it replaces.
DRIVER = """
#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
static void write_past_cache(char* to, const char* from, int64_t bytes) {
  int64_t k = 0;
  for (; k + 16 <= bytes; k += 16) _mm_stream_si128((__m128i*)(to + k), *(__m128i*)(from + k));
  memcpy(to + k, from + k, bytes - k);
}
#else
#define write_past_cache memcpy
#define _mm_sfence()
#endif

// A block so large is mapped anew at each step; in pages of 4 KB, faults would double the time.
#ifdef __linux__
#include <sys/mman.h>
static void ask_for_huge_pages(char* start, int64_t bytes) {
  const int64_t skipped = -(int64_t)start & 65535;
  if (bytes >= 1 << 25) madvise(start + skipped, bytes - skipped, MADV_HUGEPAGE);
}
#else
#define ask_for_huge_pages(start, bytes)
#endif

static int some_rows(char* const* call, int64_t first, int64_t end) {
  char* const* given = call + 3;
  Output kept{}, streamed[POINTERS];
  const bool large = (int64_t)call[0] * WRITTEN > CACHED;
  int64_t bytes = WORK, count = 0;
  for (Output one : OUTPUTS) {
    one.at = bytes;
    if (given[one.pointer] == call[2]) kept = one, bytes += one.pitch;
    else if (large && one.pitch > 256 && one.pitch * GROUP <= CACHED / 8)
      streamed[count++] = one, bytes += one.pitch * GROUP;
    bytes += -bytes & 63;
  }
  char* work = bytes ? (char*)aligned_alloc(64, bytes) : nullptr;
  if (bytes && !work) return 2;
  char* staged[POINTERS];
  memcpy(staged, given, sizeof staged);
  int fault = 0;
  for (; first < end; first += GROUP) {
    const int64_t rows = end - first < GROUP ? end - first : GROUP;
    for (Output* one = streamed; one < streamed + count; one++)
      staged[one->pointer] = work + one->at - first * one->pitch;
    for (int64_t row = first; row < first + rows; row++) {
      if (kept.pitch) staged[kept.pointer] = work + kept.at - row * kept.pitch;
      fault |= one_row(staged, row, work);
      if (kept.pitch) memcpy(call[2] + row * kept.pitch, work + kept.at, kept.pitch);
    }
    for (Output* one = streamed; one < streamed + count; one++)
      write_past_cache(given[one->pointer] + first * one->pitch, work + one->at, rows * one->pitch);
  }
  if (count) _mm_sfence();
  free(work);
  return fault;
}

extern "C" int run(char* const* call) {
  const int64_t rows = (int64_t)call[0], threads = (int64_t)call[1];
  for (Output one : OUTPUTS) ask_for_huge_pages(call[3 + one.pointer], rows * one.pitch);
  if (threads < 2) return some_rows(call, 0, rows);
  const int64_t share = ((rows - 1) / threads / GROUP + 1) * GROUP;
  int fault = 0;
#pragma omp parallel for num_threads(threads) reduction(| : fault)
  for (int64_t first = 0; first < rows; first += share)
    fault |= some_rows(call, first, first + share < rows ? first + share : rows);
  return fault;
}
"""


def driver(pointers: int, pitches: dict[int, int]) -> str:
    """`pitches` has the bytes in a row of each output, by its pointer."""
    outputs = ", ".join(f"{{{pointer}, {pitch}}}" for pointer, pitch in pitches.items())
    return (
        f"constexpr int64_t GROUP = {_GROUP}, CACHED = {_CACHED}, POINTERS = {pointers};\n"
        f"constexpr int64_t WRITTEN = {sum(pitches.values())};\n"
        "struct Output { int64_t pointer, pitch, at; };\n"
        f"constexpr Output OUTPUTS[] = {{{outputs}}};\n{DRIVER}"
    )
