#pragma once

#include "runtime/data/batches.h"
#include "runtime/data/input_loader.h"

#include <condition_variable>
#include <deque>
#include <thread>

namespace dtc::data {

/// Makes one rank's part of the coming batches on threads of its own. It holds `depth` batches, and
/// neither memory nor threads once the last has been taken.
class Loader {
public:
  struct Loaded {
    Batches::Batch batch;
    /// This rank's part of each input.
    std::vector<std::vector<std::byte>> parts;
  };

  /// `batches` outlives the loader.
  Loader(const Batches &batches, std::vector<InputLoader> inputs, int64_t workers, int64_t depth);
  ~Loader() { stop(); }

  const std::vector<InputLoader> &inputs() const { return inputs_; }
  /// The rows of a batch that any input needs on this rank, in ascending order.
  const std::vector<int64_t> &rows() const { return rows_; }

  /// Waits for a batch, which is quick if it follows the last. Throws what the first of its rows to
  /// fail did, so an error surfaces when its batch is due and no sooner.
  const Loaded &wait(int64_t number);
  /// Frees the batch that `wait` returned, for a later one.
  void release();

private:
  struct Slot {
    Loaded loaded;
    /// Of `rows_`: how many workers have taken, and how many they have finished.
    int64_t taken = 0;
    int64_t finished = 0;
    std::exception_ptr error;
    int64_t errorRow = 0;
  };

  /// Queues the next batch, if there is one, in the memory of `parts` if they have any.
  void enqueue(std::vector<std::vector<std::byte>> parts);
  void work();
  void stop();

  const Batches &batches_;
  std::vector<InputLoader> inputs_;
  int64_t workers_;
  int64_t depth_;
  std::vector<int64_t> rows_;
  int64_t rowsPerTask_;

  std::mutex mutex_;
  std::condition_variable hasWork_, isReady_;
  /// The batches from number `first_` on.
  std::deque<Slot> slots_;
  int64_t first_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

} // namespace dtc::data
