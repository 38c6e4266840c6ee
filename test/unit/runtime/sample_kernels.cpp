// Stands in for a plan's generated code.
#include <cstdint>

extern "C" {

/// buffers[1] += buffers[0], in i64.
void accumulate(void *const *buffers, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<int64_t *>(buffers[1])[i] += static_cast<const int64_t *>(buffers[0])[i];
}

/// Adds to each item of buffers[0], in i64, one more than the start of the range that it is in.
void markRange(void *const *buffers, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<int64_t *>(buffers[0])[i] += begin + 1;
}

/// Squares buffers[0], in f32.
void square(void *const *buffers, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<float *>(buffers[0])[i] *= static_cast<float *>(buffers[0])[i];
}
}
